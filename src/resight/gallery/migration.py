"""Upgrading a gallery of an earlier format, inside the caller's transaction."""

from resight.gallery.schema import FORMAT_3_SCHEMA, SOURCES_SCHEMA, Transaction

_SHA256_LENGTH = 64


def migrate_gallery(transaction: Transaction, format_version: int) -> None:
    """Upgrade from `format_version` to the current format."""
    for migrate in (migrate_format_1, migrate_format_2)[format_version - 1 :]:
        migrate(transaction)


def migrate_format_1(transaction: Transaction) -> None:
    """Key sources and entries by content. No entry, id or label changes."""
    transaction.execute_script(
        f"""
        CREATE TABLE format_1_sources AS SELECT * FROM sources;
        DROP TABLE sources;
        {SOURCES_SCHEMA};
        INSERT INTO sources
            SELECT path, substr(digest, 1, {_SHA256_LENGTH}), digest, indexed_at, scanned
            FROM format_1_sources;
        DROP TABLE format_1_sources;
        ALTER TABLE entries ADD COLUMN content TEXT;
        ALTER TABLE entries ADD COLUMN neighbor_boxes TEXT;
        UPDATE entries
            SET content = (SELECT content FROM sources WHERE sources.path = entries.path);
        CREATE INDEX entries_by_content ON entries (content);
        CREATE INDEX entries_by_end ON entries ((time + coalesce(end_s - start_s, 0)));
        UPDATE facts SET format_version = 2, erasure_pending = 1
        """
    )


def migrate_format_2(transaction: Transaction) -> None:
    """Add the new tables and indexes. The existing entries have no trajectories."""
    transaction.execute_script(
        f"""
        DROP INDEX entries_by_camera;
        DROP INDEX entries_by_person;
        {FORMAT_3_SCHEMA};
        UPDATE facts SET format_version = 3
        """
    )
