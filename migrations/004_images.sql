-- What one import made. It outlives its image's record for as long as an unfinished workflow installs it.
create table image_contents (
  id uuid primary key,
  -- While it is being imported: when its importer counts as dead.
  lease_until timestamptz,
  -- A digest of the part of the spec that says where it came from.
  source text not null,
  summary json
);

-- Chunks and indexes. They are here so that every server copy has them, with no shared filesystem.
create table image_blobs (
  content_id uuid not null references image_contents on delete cascade,
  digest text collate "C" not null,
  data bytea not null,
  primary key (digest, content_id)
);
create index on image_blobs (content_id);
-- They are compressed already.
alter table image_blobs alter data set storage external;

create table images (
  like record_columns including all,
  content_id uuid references image_contents,
  -- The content that a server copy is importing for it.
  import_id uuid references image_contents on delete set null
);

create table image_uses (
  workflow_id uuid not null references workflows on delete cascade,
  image_id uuid not null references images on delete cascade,
  content_id uuid not null references image_contents on delete cascade,
  primary key (workflow_id, image_id)
);
create index on image_uses (image_id);
create index on image_uses (content_id);

create view live_image_uses as
select * from image_uses u where exists (select from assignments a where a.workflow_id = u.workflow_id);
