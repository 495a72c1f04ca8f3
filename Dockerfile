# The server for `--engine fission`, and the agent that it puts in functions' pods. It holds no interpreter.

# The libraries are installed for these images' interpreters, so name the same ones as the chart's `functions.images`.
ARG PYTHON_IMAGE=ghcr.io/fission/python-env:1.35.0
ARG NODEJS_IMAGE=ghcr.io/fission/node-env:1.35
ARG RUBY_IMAGE=ghcr.io/fission/ruby-env:1.32.0

FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
# The agent is static, since it runs in other images, whatever their C library.
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/src/target \
    cargo build --release --locked --bin fission-console \
    && cargo rustc --release --locked --bin fission-console-agent -- -C target-feature=+crt-static \
    && cp target/release/fission-console target/release/fission-console-agent /usr/local/bin/

FROM ${PYTHON_IMAGE} AS python-libraries
USER 0
COPY --from=build /usr/local/bin/fission-console-agent /usr/local/bin/
RUN mkdir /libraries && fission-console-agent libraries python /libraries && chmod -R a+rX /libraries

FROM ${NODEJS_IMAGE} AS nodejs-libraries
USER 0
COPY --from=build /usr/local/bin/fission-console-agent /usr/local/bin/
RUN mkdir /libraries && fission-console-agent libraries nodejs /libraries && chmod -R a+rX /libraries

FROM ${RUBY_IMAGE} AS ruby-libraries
USER 0
COPY --from=build /usr/local/bin/fission-console-agent /usr/local/bin/
RUN mkdir /libraries && fission-console-agent libraries ruby /libraries && chmod -R a+rX /libraries

FROM debian:bookworm-slim AS php-libraries
RUN apt-get update && apt-get install -y --no-install-recommends php-nyholm-psr7 php-psr-log \
    && cp -RL /usr/share/php /libraries

FROM debian:bookworm-slim
RUN apt-get update && apt-get install -y --no-install-recommends ca-certificates \
    && rm -rf /var/lib/apt/lists/* \
    && install -d -o 10001 -g 10001 /data
COPY --from=python-libraries /libraries /usr/local/share/fission-console/libraries/python
COPY --from=nodejs-libraries /libraries /usr/local/share/fission-console/libraries/nodejs
COPY --from=ruby-libraries /libraries /usr/local/share/fission-console/libraries/ruby
COPY --from=php-libraries /libraries /usr/local/share/fission-console/libraries/php
COPY --from=build /usr/local/bin/fission-console /usr/local/bin/fission-console-agent /usr/local/bin/
USER 10001:10001
ENV CONSOLE_ENGINE=fission CONSOLE_LISTEN=0.0.0.0:9090 CONSOLE_DATA_DIR=/data
EXPOSE 9090
ENTRYPOINT ["fission-console"]
CMD ["serve"]
