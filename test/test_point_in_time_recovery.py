"""A database that is rewound sends what it has not recorded as sent, and then new events."""

import shutil

from harness.records import texts
from harness.waiting import wait_for

EMIT = "SELECT outbox.emit(%s, %s, 'k')"


def test_events_flow_on_the_new_timeline(own_db, kafka, topic):
    db, cluster, name = own_db, own_db.cluster, topic()
    archive, backup = cluster.directory / "archive", cluster.directory / "backup"
    archive.mkdir()
    cluster.give(archive)
    cluster.configure(archive_mode=True, archive_command=f"cp %p {archive}/%f")
    cluster.restart()
    cluster.run("pg_basebackup", "--no-sync", "--checkpoint=fast", f"--pgdata={backup}", "-d", cluster.dsn())

    db.sql(EMIT, [name, "sent before the target"])
    db.drain()
    db.sql("SELECT outbox.pause()")
    db.sql(EMIT, [name, "pending at the target"])
    db.sql("SELECT pg_create_restore_point('target')")
    db.sql("SELECT outbox.resume()")
    db.sql(EMIT, [name, "rewound"])
    db.drain()
    last_file = db.value("SELECT pg_walfile_name(pg_switch_wal())")
    archived = "SELECT last_archived_wal >= %s FROM pg_stat_archiver"
    wait_for(lambda: db.value(archived, [last_file]), what="the archiver")
    db.close()
    cluster.stop("immediate")

    shutil.rmtree(cluster.datadir)
    backup.rename(cluster.datadir)
    (cluster.datadir / "recovery.signal").touch()
    with (cluster.datadir / "postgresql.conf").open("a") as conf:
        conf.write(f"restore_command = 'cp {archive}/%f %p'\n")
        conf.write("recovery_target_name = 'target'\nrecovery_target_action = 'promote'\n")
    for path in [cluster.datadir, *cluster.datadir.rglob("*")]:
        cluster.give(path)
    cluster.start()
    db.wait_for_state("paused")
    wait_for(lambda: not db.value("SELECT pg_is_in_recovery()"), what="the promotion")

    db.sql("SELECT outbox.resume()")
    db.sql(EMIT, [name, "new"])
    db.drain()
    assert texts(kafka.read_all(name)) == [
        "sent before the target",
        "pending at the target",
        "rewound",
        "pending at the target",
        "new",
    ]
