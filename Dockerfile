FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --locked --release --bin gyre

FROM debian:bookworm-slim
RUN useradd --system --uid 9042 --home-dir /var/lib/gyre gyre \
    && install -d -o gyre -g gyre -m 700 /var/lib/gyre
COPY --from=build /source/target/release/gyre /usr/local/bin/gyre
USER 9042
# It holds cluster.toml, the keys and the data.
WORKDIR /var/lib/gyre
VOLUME /var/lib/gyre
EXPOSE 9042 9090 9180 7000/udp
ENTRYPOINT ["gyre"]
CMD ["up"]
