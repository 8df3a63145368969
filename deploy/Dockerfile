# One image for every service and command. From the top of the repository:
#   docker build --file deploy/Dockerfile --tag sendy .

FROM python:3.11-slim AS build
COPY . /source
RUN python -m venv /opt/sendy \
 && /opt/sendy/bin/pip install --no-cache-dir --constraint /source/constraints.txt /source

FROM python:3.11-slim
# A new volume on /run/envoy takes this owner, so that `sendy envoy-config` can write to it.
RUN useradd --uid 10001 --user-group --no-create-home sendy \
 && install --directory --owner sendy --group sendy /run/envoy
COPY --from=build /opt/sendy /opt/sendy
ENV PATH=/opt/sendy/bin:$PATH
USER 10001:10001
ENTRYPOINT ["sendy"]
