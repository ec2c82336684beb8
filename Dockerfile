FROM python:3.15-slim AS build
RUN pip install --no-cache-dir uv
WORKDIR /src
COPY pyproject.toml uv.lock README.md LICENSE ./
COPY app app
COPY migrations migrations
RUN UV_PROJECT_ENVIRONMENT=/opt/citewell \
    uv sync --frozen --no-dev --no-editable --extra postgres --compile-bytecode --no-cache
# Built in, so that counting tokens never needs the network.
RUN TIKTOKEN_CACHE_DIR=/opt/citewell/tiktoken /opt/citewell/bin/python -c \
    "import tiktoken; [tiktoken.get_encoding(name) for name in ('cl100k_base', 'o200k_base')]"
# Built in too, so that hybrid retrieval never needs the network. Set an argument to `none` to omit its model.
# Linux on Arm has no CTranslate2, and therefore no local models.
ARG CITEWELL_EMBEDDING_MODEL CITEWELL_RERANKER_MODEL
RUN mkdir /opt/models && if [ "$(uname -m)" = x86_64 ]; then \
    CITEWELL_MODEL_CACHE_DIR=/opt/models /opt/citewell/bin/citewell models download; fi

FROM python:3.15-slim
# Add a package for each further language of scans, such as tesseract-ocr-deu.
ARG OCR_PACKAGES=tesseract-ocr
RUN apt-get update && apt-get install -y --no-install-recommends $OCR_PACKAGES && rm -rf /var/lib/apt/lists/*
RUN useradd --system --uid 10001 citewell && install -d -o citewell -m 700 /data
COPY --from=build /opt/citewell /opt/citewell
COPY --from=build --chown=citewell /opt/models /opt/models
ARG CITEWELL_EMBEDDING_MODEL CITEWELL_RERANKER_MODEL
ENV CITEWELL_MODEL_CACHE_DIR=/opt/models \
    CITEWELL_EMBEDDING_MODEL=$CITEWELL_EMBEDDING_MODEL CITEWELL_RERANKER_MODEL=$CITEWELL_RERANKER_MODEL
ENV PATH=/opt/citewell/bin:$PATH TIKTOKEN_CACHE_DIR=/opt/citewell/tiktoken CITEWELL_DATA_DIR=/data
USER citewell
WORKDIR /data
VOLUME /data
EXPOSE 8000
HEALTHCHECK --interval=30s --timeout=10s --start-period=30s \
    CMD ["python", "-c", "import http.client as h, sys; c = h.HTTPConnection('127.0.0.1', 8000, timeout=8); c.request('GET', '/readyz'); sys.exit(c.getresponse().status != 200)"]
ENTRYPOINT ["citewell"]
CMD ["serve", "--host", "0.0.0.0"]
