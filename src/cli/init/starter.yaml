listen: 127.0.0.1:7410
public_url: http://localhost:7410

# With no database_url, Countersign runs a private Postgres cluster in its data directory.
# data_dir: /var/lib/countersign
# database_url: ${DATABASE_URL}

# MCP servers to stand in front of. Every tool is a write that needs approval until a rule
# says that it is a read.
backends: []
#  - id: files
#    command: [npx, -y, "@modelcontextprotocol/server-filesystem", /srv/notes]
#    published_tools: [read_text_file, list_directory, edit_file, write_file]
#    tool_rules:
#      - {match: read_text_file, effect: read}
#      - {match: list_directory, effect: read}
#      - match: edit_file
#        approval: {dry_run: {arguments: {dryRun: true}}}
#      - match: write_file
#        approval: {read_before: {tool: read_text_file, compare: /content}}
