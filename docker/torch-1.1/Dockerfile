# From the repository's root: docker build -f docker/torch-1.1/Dockerfile -t torchrepro:torch-1.1 .
ARG BASE=debian:bookworm-slim

FROM ${BASE} AS builder
ARG PIP_INDEX_URL
ARG TORCHREPRO_CONDA_CHANNEL
COPY . /torchrepro
RUN sh /torchrepro/docker/install-stack.sh torch-1.1

FROM ${BASE}
COPY --from=builder /opt/stack /opt/stack
ENV PATH=/opt/stack/python/bin:$PATH LANG=C.UTF-8
CMD ["python"]
