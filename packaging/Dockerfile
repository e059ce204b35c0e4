# ./dev package && docker build -f packaging/Dockerfile -t hopsum dist
# docker run --gpus all -v hopsum:/run/hopsum hopsum
FROM debian:12-slim
ADD hopsum-*-linux-x86_64.tar.gz /opt/
RUN mv /opt/hopsum-* /opt/hopsum \
 && useradd --system --user-group --uid 10001 hopsum \
 && install -d -o hopsum -g hopsum -m 750 /run/hopsum
USER hopsum
ENV PATH=/opt/hopsum/bin:$PATH NVIDIA_DRIVER_CAPABILITIES=compute HOPSUMD_LISTEN=unix:/run/hopsum/hopsumd.sock
HEALTHCHECK CMD ["hopsum", "--devices", "--server", "unix:/run/hopsum/hopsumd.sock"]
ENTRYPOINT ["hopsumd"]
