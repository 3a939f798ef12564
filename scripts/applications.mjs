// Has the AWS SDK for JavaScript work against the store that applications.py names in the environment.

import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { createRequire } from "node:module";
import { env } from "node:process";
import { Readable } from "node:stream";
import { buffer } from "node:stream/consumers";

// The packages are on NODE_PATH, which `import` ignores.
const require = createRequire(import.meta.url);
const { S3, GetObjectCommand, PutObjectCommand, paginateListObjectsV2 } = require("@aws-sdk/client-s3");
const { Upload } = require("@aws-sdk/lib-storage");
const { createPresignedPost } = require("@aws-sdk/s3-presigned-post");
const { getSignedUrl } = require("@aws-sdk/s3-request-presigner");

assert(env.AWS_ENDPOINT_URL, "run this through applications.py");
const settings = {
  endpoint: env.AWS_ENDPOINT_URL,
  region: env.AWS_REGION,
  credentials: { accessKeyId: env.AWS_ACCESS_KEY_ID, secretAccessKey: env.AWS_SECRET_ACCESS_KEY },
  forcePathStyle: true,
};
const client = new S3(settings);
const Bucket = "javascript";

const put = (Key, Body, more) => client.putObject({ Bucket, Key, Body, ...more });
const get = async (Key, more) => buffer((await client.getObject({ Bucket, Key, ...more })).Body);
const text = async (Key, more) => (await get(Key, more)).toString();

async function objects() {
  await put("small é+", "hello", { Metadata: { colour: "blue" } });
  assert.equal(await text("small é+"), "hello");
  assert.equal(await text("small é+", { Range: "bytes=1-3" }), "ell");
  assert.deepEqual((await client.headObject({ Bucket, Key: "small é+" })).Metadata, { colour: "blue" });
  // A stream goes out in aws-chunked encoding, with its checksum in a trailer.
  const body = randomBytes(100_000);
  await put("streamed", Readable.from([body]), { ContentLength: body.length });
  assert(body.equals(await get("streamed")));
}

async function multipart() {
  const body = randomBytes(11 << 20);
  const { ETag } = await new Upload({ client, params: { Bucket, Key: "parts", Body: Readable.from([body]) } }).done();
  assert.match(ETag, /-3"$/);
  assert(body.equals(await get("parts")));
}

async function listing() {
  const keys = Array.from({ length: 25 }, (_, number) => `listed/${number}`).sort();
  await Promise.all(keys.map((key) => put(key, key)));
  const pages = [];
  for await (const page of paginateListObjectsV2({ client, pageSize: 10 }, { Bucket, Prefix: "listed/" })) {
    pages.push(page.Contents.map((entry) => entry.Key));
  }
  assert.deepEqual(pages, [keys.slice(0, 10), keys.slice(10, 20), keys.slice(20)]);
}

async function presignedUrls() {
  // By default the SDK would sign the checksum of an empty body into the URL.
  const signer = new S3({ ...settings, requestChecksumCalculation: "WHEN_REQUIRED" });
  const upload = await getSignedUrl(signer, new PutObjectCommand({ Bucket, Key: "signed" }));
  assert.equal((await fetch(upload, { method: "PUT", body: "by URL" })).status, 200);
  const download = await getSignedUrl(client, new GetObjectCommand({ Bucket, Key: "signed" }));
  assert.equal(await (await fetch(download)).text(), "by URL");
  assert.equal((await fetch(download.replace("/signed?", "/parts?"))).status, 403);
}

async function presignedPost() {
  const Conditions = [["content-length-range", 1, 100]];
  const { url, fields } = await createPresignedPost(client, { Bucket, Key: "forms/${filename}", Conditions });
  const post = async (content) => {
    const body = new FormData();
    Object.entries(fields).forEach(([name, value]) => body.append(name, value));
    body.append("file", new Blob([content]), "note.txt");
    return (await fetch(url, { method: "POST", body })).status;
  };
  assert.equal(await post("posted"), 204);
  assert.equal(await post("x".repeat(101)), 400);
  assert.equal(await text("forms/note.txt"), "posted");
}

async function versions() {
  const Key = "versioned";
  await client.putBucketVersioning({ Bucket, VersioningConfiguration: { Status: "Enabled" } });
  const [older, newer] = [await put(Key, "older"), await put(Key, "newer")];
  const marker = await client.deleteObject({ Bucket, Key });
  const { Versions, DeleteMarkers } = await client.listObjectVersions({ Bucket, Prefix: Key });
  const ids = (entries) => entries.map((entry) => entry.VersionId);
  assert.deepEqual(ids([...DeleteMarkers, ...Versions]), ids([marker, newer, older]));
  await assert.rejects(get(Key), { name: "NoSuchKey" });
  assert.equal(await text(Key, { VersionId: older.VersionId }), "older");
  await client.deleteObject({ Bucket, Key, VersionId: marker.VersionId });
  assert.equal(await text(Key), "newer");
}

await client.createBucket({ Bucket });
for (const check of [objects, multipart, listing, presignedUrls, presignedPost, versions]) {
  await check();
}
