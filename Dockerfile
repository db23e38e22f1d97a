ARG BASE=node:22-bookworm-slim

FROM $BASE AS build
ENV INGOT_CACHE_DIR=/var/cache/ingot
WORKDIR /opt/ingot
COPY scripts/system-packages.mjs scripts/
RUN node scripts/system-packages.mjs install boot-image
COPY . .
RUN npm ci --no-audit --no-fund && npm prune --omit=dev --ignore-scripts --no-audit --no-fund
RUN node dist/ingot.js os build --data-dir /tmp/data

FROM $BASE
ENV INGOT_CACHE_DIR=/var/cache/ingot INGOT_DATA_DIR=/var/lib/ingot
COPY scripts/system-packages.mjs /opt/ingot/scripts/
RUN node /opt/ingot/scripts/system-packages.mjs install server backup && rm -rf /var/lib/apt/lists/*
COPY --from=build /var/cache/ingot /var/cache/ingot
COPY --from=build /opt/ingot /opt/ingot
RUN chmod +x /opt/ingot/dist/ingot.js && ln -s /opt/ingot/dist/ingot.js /usr/local/bin/ingot
VOLUME /var/lib/ingot
# The first command only copies the boot image from the cache, so that the volume's copy follows each upgrade.
CMD ["sh", "-c", "ingot os build && exec ingot server"]
