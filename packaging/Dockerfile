# From the repository's root: docker build -f packaging/Dockerfile -t ebprof .
FROM debian:12-slim AS build
COPY . /src
WORKDIR /src
# Not in build/, which may have come along with objects for the libraries of another system.
RUN apt-get update && apt-get install -y --no-install-recommends make \
    && scripts/packages install build && make -j"$(nproc)" BUILD=/out /out/ebprof

FROM debian:12-slim
RUN apt-get update && apt-get install -y --no-install-recommends \
      libbpf1 libc6 libdw1 libelf1 liblzma5 libmnl0 libncursesw6 libnghttp2-14 libpfm4 \
      libprotobuf-c1 libssl3 libtinfo6 libtraceevent1 libxxhash0 libyajl2 libzydis4.0 zlib1g \
      ca-certificates pci.ids \
    && rm -rf /var/lib/apt/lists/*
COPY --from=build /out/ebprof /usr/local/bin/ebprof
ENTRYPOINT ["/usr/local/bin/ebprof"]
