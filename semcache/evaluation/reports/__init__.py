"""Self-contained HTML reports: `page` renders a template and `plots` draws for it."""
