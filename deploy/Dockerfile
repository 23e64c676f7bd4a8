# The covey command, for a server or a site. From the project's root:
#   docker build --file deploy/Dockerfile --tag covey .

FROM node:24-bookworm-slim AS build
WORKDIR /opt/covey
COPY package.json package-lock.json ./
# No dependency needs its install script, and ONNX Runtime's would download CUDA.
RUN npm ci --ignore-scripts --no-audit --no-fund
COPY . .
RUN npm run build \
  && npm prune --omit=dev --ignore-scripts --no-audit --no-fund \
  && node dist/cli/main.js prune

FROM node:24-bookworm-slim
COPY --from=build /opt/covey/package.json /opt/covey/LICENSE /opt/covey/NOTICE /opt/covey/
COPY --from=build /opt/covey/node_modules /opt/covey/node_modules
COPY --from=build /opt/covey/dist /opt/covey/dist
RUN ln -s /opt/covey/dist/cli/main.js /usr/local/bin/covey \
  && install -d -o 1000 -g 1000 -m 700 /var/lib/covey

# Covey writes only to this volume and to /tmp, so the rest of the container can be read-only.
ENV XDG_CACHE_HOME=/var/lib/covey/cache XDG_STATE_HOME=/var/lib/covey/state
VOLUME /var/lib/covey
WORKDIR /var/lib/covey
USER 1000:1000
EXPOSE 7433

# This asks the server for its jobs. A site has no server, so run it with --no-healthcheck.
HEALTHCHECK --interval=30s --timeout=40s --start-period=60s CMD ["covey", "status", "--server", "/var/lib/covey/server"]
ENTRYPOINT ["covey"]
CMD ["server", "--out", "/var/lib/covey/server", "--listen", "0.0.0.0:7433"]
