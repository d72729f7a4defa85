# `make image` fills the build context.
FROM scratch
COPY ca-certificates.crt /etc/ssl/certs/ca-certificates.crt
COPY backstop /backstop
USER 65532:65532
ENTRYPOINT ["/backstop"]
