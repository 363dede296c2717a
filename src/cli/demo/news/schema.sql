CREATE TABLE resources (
    id bigint GENERATED ALWAYS AS IDENTITY (START WITH 24) PRIMARY KEY,
    name text NOT NULL CONSTRAINT name_has_1_to_100_characters CHECK (length(name) BETWEEN 1 AND 100),
    url text NOT NULL UNIQUE
        CONSTRAINT url_is_https CHECK (url ~ '^https://\S+$' AND length(url) <= 500),
    interval_minutes integer NOT NULL
        CONSTRAINT interval_is_5_to_1440_minutes CHECK (interval_minutes BETWEEN 5 AND 1440),
    created_at timestamptz NOT NULL DEFAULT now()
);

INSERT INTO resources (name, url, interval_minutes) VALUES
    ('PostgreSQL news', 'https://postgresql.example/news.rss', 60),
    ('Rust blog', 'https://rust.example/feed.xml', 60),
    ('Debian security advisories', 'https://debian.example/security.rdf', 15),
    ('Kubernetes blog', 'https://kubernetes.example/feed.xml', 240),
    ('Mistral news', 'https://mistral.example/news.rss', 60),
    ('MiniMax news', 'https://minimax.example/news.rss', 60),
    ('Hugging Face blog', 'https://huggingface.example/blog/feed.xml', 120),
    ('Python Insider', 'https://python.example/insider.atom', 240);
