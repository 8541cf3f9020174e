"""What the HTML reports share: `page` renders a template, and `plots` draws for it."""
