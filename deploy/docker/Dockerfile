# From the repository's root: docker build --file deploy/docker/Dockerfile --tag ctest-exporter .
FROM python:3.12-slim-bookworm AS build
WORKDIR /source
COPY pyproject.toml README.md LICENSE ./
COPY exporter exporter
COPY dashboards dashboards
RUN python -m venv /opt/ctest-exporter && /opt/ctest-exporter/bin/pip install --no-cache-dir .

FROM python:3.12-slim-bookworm
COPY --from=build /opt/ctest-exporter /opt/ctest-exporter
# The NVIDIA container runtime supplies the host's own NVML library and leaves CUDA out.
ENV PATH=/opt/ctest-exporter/bin:$PATH \
    NVIDIA_VISIBLE_DEVICES=all \
    NVIDIA_DRIVER_CAPABILITIES=utility
# It stays root, because a container's other users are given no capabilities.
VOLUME /var/lib/ctest-exporter
EXPOSE 21873
ENTRYPOINT ["ctest-exporter"]
CMD ["serve"]
