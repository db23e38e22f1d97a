-- A blob with no data is an object in its content's folder of the site's S3 bucket.
alter table image_blobs
  alter data drop not null,
  -- Since when that object is known to be missing or damaged.
  add lost_at timestamptz;
create index on image_blobs (content_id) where lost_at is not null;

-- A row outlives its content, until the folder's objects are deleted.
create table image_folders (
  content_id uuid primary key,
  name uuid not null,
  -- The identity of the database that made it. A restored dump has another, and must leave the folder alone.
  made_by text not null,
  checked_at timestamptz,
  unused_since timestamptz
);

-- Running replicas that could not read what the others would put in the bucket.
create table replicas_without_bucket (
  id uuid primary key,
  host text not null,
  seen_at timestamptz not null
);
