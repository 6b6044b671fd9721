FROM python:3.15-slim

RUN useradd --create-home --uid 10001 lab && install -d -o lab -g lab /data

WORKDIR /app
COPY . .
RUN pip install --no-cache-dir -r requirements.txt

# `--share` would announce the container's own address, which no phone can reach.
# Set STREAMLIT_BROWSER_SERVER_ADDRESS to the name or address that students use.
ENV HONEST_TUNING_HOME=/data \
    STREAMLIT_SERVER_HEADLESS=true \
    STREAMLIT_BROWSER_SERVER_ADDRESS=localhost

USER 10001
VOLUME /data
EXPOSE 8501
HEALTHCHECK --start-period=60s CMD ["python", "deploy/health.py"]
CMD ["honest-tuning", "serve", "--share", "--port", "8501"]
