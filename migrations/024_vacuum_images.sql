-- By default autovacuum waits until a fifth of a table is dead, so a deleted or refused image would keep its space.
alter table image_blobs set (toast.autovacuum_vacuum_scale_factor = 0);
