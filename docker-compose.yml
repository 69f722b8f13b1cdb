# Neo4j for sgplatform:  NEO4J_PASSWORD=... docker compose up -d --wait
services:
  # The image writes a password that it cannot parse into its log, again at each restart.
  # Compose cannot test a value, so this runs first. `docker compose logs` shows what it found.
  check-password:
    image: &image neo4j:5.26.30-community
    network_mode: none
    tmpfs: [/data, /logs] # in place of the image's volumes
    environment:
      PASSWORD: "${NEO4J_PASSWORD:?set NEO4J_PASSWORD to 8 characters or more, without a slash}"
    entrypoint:
      - bash
      - -c
      - |
        case "$$PASSWORD" in
          */*) fault="must not hold a slash" ;;
          -* | @@*) fault="must not begin with - or @@" ;; # neo4j-admin reads an option, or drops an @
          ????????*) exit 0 ;;
          *) fault="must have 8 characters or more" ;;
        esac
        echo "NEO4J_PASSWORD $$fault" >&2
        exit 1
  neo4j:
    image: *image
    depends_on:
      check-password:
        condition: service_completed_successfully
    restart: unless-stopped
    ports:
      - "127.0.0.1:7474:7474" # Neo4j Browser
      - "127.0.0.1:7687:7687" # Bolt
    environment:
      NEO4J_AUTH: "neo4j/${NEO4J_PASSWORD:?set NEO4J_PASSWORD to 8 characters or more, without a slash}"
      NEO4J_server_memory_heap_max__size: 2g
      NEO4J_server_memory_pagecache_size: 2g
      NEO4J_dbms_usage__report_enabled: "false"
    volumes:
      - neo4j-data:/data
    healthcheck:
      # NEO4J_PASSWORD itself cannot be passed in: the image reads each NEO4J_ variable as a setting.
      test: ["CMD-SHELL", "cypher-shell -u neo4j -p \"$${NEO4J_AUTH#neo4j/}\" 'RETURN 1'"]
      interval: 10s
      timeout: 15s
      retries: 12
      start_period: 30s
volumes:
  neo4j-data:
