# From the repository's root: docker build -f deploy/Dockerfile -t countersign .
FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo install --locked --path . --root /usr/local

FROM debian:bookworm-slim
# git fetches projects' docs. Postgres is not included: set database_url.
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates git tini \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --system --uid 10001 --home-dir /var/lib/countersign countersign \
    && install -d -o countersign -m 700 /var/lib/countersign
COPY --from=build /usr/local/bin/countersign /usr/local/bin/
USER 10001
WORKDIR /etc/countersign
# The keys and the anchor, which must outlive the container.
VOLUME /var/lib/countersign
EXPOSE 7410
# tini reaps what backends leave behind, and passes signals on.
ENTRYPOINT ["tini", "--", "countersign"]
CMD ["serve", "--listen", "0.0.0.0:7410", "--log-format", "json"]
