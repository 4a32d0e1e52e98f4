# The workbench and the command line. Build it from the top of the repository, as compose.yaml does.

FROM node:20-slim AS page
WORKDIR /source/frontend
COPY frontend/package.json frontend/package-lock.json ./
RUN npm ci
COPY frontend ./
RUN npm run build

FROM python:3.12-slim
# The embedded model's runtime links to libgomp. The mounted repositories belong to a user of the host, and git
# would refuse them; RepoPilot asks git nothing that runs a repository's own configuration.
RUN apt-get update \
 && apt-get install --yes --no-install-recommends git libgomp1 \
 && rm -rf /var/lib/apt/lists/* \
 && git config --system safe.directory '*'

WORKDIR /source
COPY pyproject.toml requirements.lock ./
RUN pip install --no-cache-dir --constraint requirements.lock uv \
 && uv pip install --system --no-cache --compile-bytecode --constraint requirements.lock --requirement pyproject.toml
COPY README.md hatch_build.py ./
COPY examples examples
COPY backend backend
COPY --from=page /source/backend/repopilot/api/static backend/repopilot/api/static
# Any user may be chosen to run it, and each makes a private data folder in /data.
RUN pip install --no-cache-dir --no-deps . && install --directory --mode 1777 /data

# HOME is there too, so that downloaded models and packages outlive the container.
ENV HOME=/data REPOPILOT_HOME=/data/repopilot USER=repopilot
USER 1000:1000
WORKDIR /data
VOLUME /data
EXPOSE 8765
CMD ["repopilot", "serve", "--host", "0.0.0.0"]
