services:
  kverify:
    build: .
    init: true
    restart: unless-stopped
    cap_drop: [ALL]
    ports: ["127.0.0.1:8000:8000"]
    environment:
      KVERIFY_TOKEN: ${KVERIFY_TOKEN:?set KVERIFY_TOKEN to a secret of your choice}
    volumes: [data:/data]

volumes:
  data:
