# The runtime image for PHP: docs/images.md.

# This project's own image.
ARG CONSOLE_IMAGE=localhost/fission-console
ARG BASE=php:8.3.33-cli-alpine3.24

FROM ${CONSOLE_IMAGE} AS console

FROM ${BASE}
COPY --from=console /usr/local/bin/fission-console-agent /usr/local/bin/
COPY --from=console /usr/local/share/fission-console/libraries/php /app/libraries
RUN php-cgi -m | grep -q OPcache || docker-php-ext-enable opcache
ARG LIBC=musl
COPY check-libc /tmp/
RUN sh /tmp/check-libc "${LIBC}" && rm /tmp/check-libc
LABEL fission-console.language=php fission-console.interpreter=${PHP_VERSION} fission-console.libc="${LIBC}"
USER 10001:10001
EXPOSE 8080
ENTRYPOINT ["fission-console-agent", "serve", "php"]
