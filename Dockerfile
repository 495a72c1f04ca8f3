# The server for `--engine fission`. Functions run in Fission's pods, so it holds no interpreter.

FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/src/target \
    cargo build --release --locked && cp target/release/fission-console /usr/local/bin/

FROM debian:bookworm-slim
RUN apt-get update && apt-get install -y --no-install-recommends ca-certificates \
    && rm -rf /var/lib/apt/lists/* \
    && install -d -o 10001 -g 10001 /data
COPY --from=build /usr/local/bin/fission-console /usr/local/bin/
USER 10001:10001
ENV CONSOLE_ENGINE=fission CONSOLE_LISTEN=0.0.0.0:9090 CONSOLE_DATA_DIR=/data
EXPOSE 9090
ENTRYPOINT ["fission-console"]
CMD ["serve"]
