# Put a web server behind an emulated 3G connection.
# In a clone of weir, run docker compose up in this directory, and open http://localhost:8080.
# To switch to another profile, run: docker compose exec weir /weir set default profile=dsl

services:
  app:
    image: nginx:alpine

  weir:
    build: ..
    command: run --listen :8080 --upstream app:80 --profile 3g --admin 9347
    ports: ["127.0.0.1:8080:8080"]
    read_only: true
    cap_drop: [ALL]
    healthcheck:
      test: [CMD, /weir, status]
      interval: 10s
    depends_on: [app]
