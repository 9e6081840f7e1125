FROM rust:1.95-slim-bookworm AS build
# pg_query runs bindgen on Postgres's parser.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends libclang-dev \
    && rm -rf /var/lib/apt/lists/*
WORKDIR /source
COPY . .
RUN cargo install --locked --path . --root /out

FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --system --uid 10001 --user-group --home-dir /var/lib/basalt basalt \
    && install --directory --owner basalt --group basalt --mode 0700 /var/lib/basalt
COPY --from=build /out/bin/basalt /usr/local/bin/basalt
USER basalt
ENV BASALT_HOME=/var/lib/basalt
VOLUME /var/lib/basalt
EXPOSE 6543 8787
HEALTHCHECK --interval=30s --timeout=20s --start-period=10s CMD ["basalt", "status"]
ENTRYPOINT ["basalt"]
CMD ["serve"]
