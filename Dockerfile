ARG BUILD_IMAGE=rust:1.95-bookworm
ARG RUNTIME_IMAGE=scratch

FROM ${BUILD_IMAGE} AS build
WORKDIR /src
COPY . .
# Linked statically, so that the image needs nothing else. Naming the target keeps that flag away
# from procedural macros. The CA file is for a parent cluster with a public certificate.
RUN target=$(rustc --print host-tuple) \
    && RUSTFLAGS="-C target-feature=+crt-static" CARGO_PROFILE_RELEASE_STRIP=true \
       cargo build --release --locked --target "$target" --target-dir /tmp/target \
    && mkdir -p /out/etc/ssl/certs \
    && cp "/tmp/target/$target/release/churnguard" LICENSE /out/ \
    && rm -rf /tmp/target \
    && if [ -f /etc/ssl/certs/ca-certificates.crt ]; then cp /etc/ssl/certs/ca-certificates.crt /out/etc/ssl/certs/; fi

FROM ${RUNTIME_IMAGE}
COPY --from=build /out/ /
USER 65532:65532
EXPOSE 8443 8080
ENTRYPOINT ["/churnguard"]
CMD ["serve"]
