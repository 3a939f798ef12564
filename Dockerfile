FROM rust:1.100-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --release --locked && strip target/release/shardwell

FROM debian:bookworm-slim
# A new volume takes its owner from the directory that it is mounted on.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates curl \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 1000 --user-group --create-home --home-dir /var/lib/shardwell shardwell \
    && install -d -o shardwell -g shardwell /data $(seq -f /data/d%g 16)
COPY --from=build /source/target/release/shardwell /usr/local/bin/
USER 1000:1000
ENV HOME=/var/lib/shardwell SHARDWELL_ADDRESS=:9000
EXPOSE 9000 9001
ENTRYPOINT ["shardwell"]
# No default drives: data must not end up in a container's own layer.
CMD ["serve"]
