listen: {listen}
data_dir: data
projects:
  - repository: acme/news
    docs: news
    databases: {news: "{reader_url}"}
    api:
      base_url: {base_url}
      headers: {Authorization: "Bearer {token}"}
    tool_rules:
      - match: resources.create
        approval: {action: Watch a feed, environment: production, resource_arguments: [/url]}
      - match: resources.update
        approval: {action: Change a feed, environment: production, resource_arguments: [/id]}
      - match: resources.delete
        approval: {action: Stop watching a feed, environment: production, resource_arguments: [/id]}
