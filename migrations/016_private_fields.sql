-- User-data and parameters are stored encrypted. The server moves what is here in clear, since that takes its key.
alter table template_revisions add secrets sealed_secrets not null default '{}';
alter table default_parameters add secrets sealed_secrets not null default '{}';
