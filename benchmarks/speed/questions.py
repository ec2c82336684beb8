"""The benchmark's questions, each with the three further queries of its plan."""

# ruff: noqa: E501

_LINES = """
How do I schedule and cancel tasks in asyncio? | event loop callbacks and futures | coroutine timeouts and task groups | thread pool executor
How does PostgreSQL's autovacuum work? | freezing and transaction wraparound | planner statistics analyze | visibility map and table bloat
When should I rebase instead of merge in git? | interactive squash and fixup | resolve conflicts with rerere | cherry-pick and revert commits
How do I configure logging in a Python application? | handlers formatters filters | syslog and rotating files | warnings and tracebacks
Which index types does PostgreSQL offer? | GIN and GiST operator classes | partial and expression indexes | reindex concurrently
How do git submodules work? | subtree and sparse checkout | clone recursive shallow | linked worktree
How does Python's import system find modules? | packages and namespace path | zip archives importer | virtual environments site directory
How do I set up streaming replication in PostgreSQL? | hot standby conflicts | write-ahead log archiving | logical publication subscription
How can I recover lost commits in git? | reflog expire | garbage collection prune unreachable objects | stash reset restore
How does Python handle Unicode text? | codecs error handlers | locale and gettext | email header charset
Which isolation levels does PostgreSQL support? | explicit locks and deadlocks | savepoint rollback | two-phase commit prepared
How do git hooks work? | receive-pack push options | commit message trailers | attributes filter smudge
How do I run subprocesses safely in Python? | shell quoting and pipes | signal handlers | multiprocessing start methods
How does table partitioning work in PostgreSQL? | inheritance and constraint exclusion | foreign data wrappers | parallel query plans
How does git store objects in pack files? | multi-pack index bitmap | commit graph | bundle and transfer protocol
How do I write unit tests in Python? | mock patch | doctest examples | profiling and timing code
How does full text search work in PostgreSQL? | dictionaries and stop words | trigram similarity | collation and locale
How do I send patches by email with git? | apply mailbox | diff formats and rename detection | request pull workflow
How do dataclasses and type hints work in Python? | abstract base classes | descriptors and slots | enumerations
How do I back up and restore a PostgreSQL database? | dump custom archive format | upgrade major version | checksums and verification
How does git authenticate to remotes? | credential helper cache | signed tags gpg | http backend daemon
How do I parse dates and time zones in Python? | calendar weekdays | clock monotonic sleep | decimal rounding
"""

SEARCHES = {
    question: [question, *others]
    for question, *others in (line.split(" | ") for line in _LINES.strip().splitlines())
}
WARM_UP_QUESTIONS, MEASURED_QUESTIONS = list(SEARCHES)[:2], list(SEARCHES)[2:]
