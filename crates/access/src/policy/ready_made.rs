/// The policies that every store has, by name. A new user gets the first, unless it is given others.
pub const READY_MADE: [(&str, &str); 4] = [
    (
        "own-buckets",
        r#"{
  "Version": "2012-10-17",
  "Statement": [{"Effect": "Allow", "Action": "s3:CreateBucket", "Resource": "*"}]
}"#,
    ),
    (
        "read-only",
        r#"{
  "Version": "2012-10-17",
  "Statement": [{
    "Effect": "Allow",
    "Action": ["s3:GetObject*", "s3:List*", "s3:GetBucketLocation", "s3:GetBucketVersioning"],
    "Resource": "*"
  }]
}"#,
    ),
    (
        "read-write",
        r#"{
  "Version": "2012-10-17",
  "Statement": [{"Effect": "Allow", "Action": "s3:*", "Resource": "*"}]
}"#,
    ),
    (
        "admin",
        r#"{
  "Version": "2012-10-17",
  "Statement": [{"Effect": "Allow", "Action": "*", "Resource": "*"}]
}"#,
    ),
];
