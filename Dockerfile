FROM python:3.12-slim AS build
WORKDIR /source
COPY pyproject.toml requirements.lock README.md LICENSE ./
COPY streamer streamer
COPY models models
RUN python -m venv /opt/erc && /opt/erc/bin/pip install --no-cache-dir -c requirements.lock .
# Whisper is fetched and converted now, so that a node needs no network. The download stays here.
RUN XDG_CACHE_HOME=/cache HF_HOME=/tmp/hub /opt/erc/bin/python -I -c \
    "import streamer; assert streamer.Tracker('open', words=True).whisper"

FROM python:3.12-slim
COPY --from=build /opt/erc /opt/erc
RUN useradd --uid 10001 --create-home erc
COPY --from=build --chown=10001 /cache/erc-stream /home/erc/.cache/erc-stream
USER 10001
# The default model's licence bars commercial use.
ENV PATH=/opt/erc/bin:$PATH ERC_HOST=0.0.0.0 ERC_MODEL=open
EXPOSE 8765
ENTRYPOINT ["erc-stream"]
CMD ["serve"]
