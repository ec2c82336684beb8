"""Search providers for social media posts: Hacker News, Reddit and X."""
