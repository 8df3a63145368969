# Postfix for direct delivery. See docs/postfix.md.

FROM debian:bookworm-slim
RUN echo 'postfix postfix/main_mailer_type select No configuration' | debconf-set-selections \
 && apt-get update \
 && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends ca-certificates netbase postfix \
 && rm -rf /var/lib/apt/lists/*
COPY main.cf master.cf /etc/postfix/
COPY start /usr/local/bin/start
ENTRYPOINT ["start"]
