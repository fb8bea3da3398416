# Any image with Python 3.14 and Debian's tools will do as the base.
ARG BASE=docker.io/library/python:3.14-slim

FROM ${BASE} AS build
RUN python3 -m venv /tools && /tools/bin/pip install --quiet uv
WORKDIR /source
ENV UV_PROJECT_ENVIRONMENT=/opt/cueline UV_NO_CACHE=1 UV_PYTHON_DOWNLOADS=never
# The libraries have a layer of their own, so that a change to the code does not fetch them again.
COPY pyproject.toml uv.lock ./
RUN /tools/bin/uv sync --locked --no-dev --all-extras --no-install-project
COPY . .
RUN /tools/bin/uv sync --locked --no-dev --all-extras --no-editable

FROM ${BASE}
RUN useradd --uid 10001 --create-home cueline && install --directory --owner cueline /data
COPY --from=build /opt/cueline /opt/cueline
ENV PATH=/opt/cueline/bin:$PATH CUELINE_SERVE__HOST=0.0.0.0 CUELINE_SERVE__PORT=8000
USER 10001
WORKDIR /data
EXPOSE 8000
HEALTHCHECK --start-period=60s CMD ["python", "-c", "import http.client, os; \
c = http.client.HTTPConnection('127.0.0.1', int(os.environ['CUELINE_SERVE__PORT']), timeout=10); \
c.request('GET', '/v2/health/ready'); raise SystemExit(c.getresponse().status != 200)"]
ENTRYPOINT ["cueline"]
CMD ["run"]
