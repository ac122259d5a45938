# hack/image.sh builds the binary and makes it the context.
FROM scratch
COPY client /client
USER 65532:65532
ENTRYPOINT ["/client"]
