SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;
CREATE FUNCTION public.is_sealed(secrets json) RETURNS boolean
    LANGUAGE sql IMMUTABLE
    AS $_$
  select not exists (
    select from json_each(secrets) where key <> 'reportTokens' and value::text !~ '^(\{\}|null|"sealed:.*")$'
  )
$_$;
CREATE DOMAIN public.sealed_secrets AS json
	CONSTRAINT write_secrets_with_seal CHECK (public.is_sealed(VALUE));
SET default_tablespace = '';
SET default_table_access_method = heap;
CREATE TABLE public.agent_keys (
    ca text NOT NULL,
    secrets public.sealed_secrets NOT NULL
);
CREATE TABLE public.agents (
    hardware_id uuid NOT NULL,
    boot_id text NOT NULL,
    past_boot_ids text[] DEFAULT '{}'::text[] NOT NULL,
    version text NOT NULL,
    server_id uuid,
    stream_id uuid,
    since timestamp with time zone DEFAULT now() NOT NULL
)
WITH (fillfactor='70');
CREATE TABLE public.assignments (
    hardware_id uuid NOT NULL,
    workflow_id uuid NOT NULL,
    boots_agent boolean NOT NULL,
    wanted boolean NOT NULL,
    expects_agent boolean NOT NULL,
    attempt_id text,
    progress json,
    probe json,
    due_at timestamp with time zone NOT NULL,
    power json
)
WITH (fillfactor='50');
CREATE TABLE public.attempt_output (
    workflow_id uuid NOT NULL,
    attempt_id text NOT NULL,
    start bigint NOT NULL,
    data bytea NOT NULL,
    at timestamp with time zone DEFAULT now() NOT NULL
);
CREATE TABLE public.audit (
    id bigint NOT NULL,
    at timestamp with time zone DEFAULT now() NOT NULL,
    actor text NOT NULL,
    role text NOT NULL,
    address text NOT NULL,
    request_id text NOT NULL,
    method text NOT NULL,
    path text NOT NULL,
    status smallint,
    options json DEFAULT '{}'::json NOT NULL,
    records jsonb DEFAULT '[]'::jsonb NOT NULL
)
WITH (fillfactor='90');
ALTER TABLE public.audit ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME public.audit_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE public.bmcs (
    endpoint text NOT NULL,
    holder uuid,
    held_until timestamp with time zone NOT NULL,
    refusals json DEFAULT '{}'::json NOT NULL
);
CREATE TABLE public.boot_credentials (
    hardware_id uuid NOT NULL,
    issued_at bigint NOT NULL,
    holder bytea NOT NULL
);
CREATE TABLE public.boot_timeline (
    id bigint NOT NULL,
    mac text NOT NULL COLLATE pg_catalog."C",
    known boolean NOT NULL,
    at timestamp with time zone NOT NULL,
    stage text NOT NULL,
    outcome text NOT NULL,
    message text NOT NULL,
    network text,
    relay text
);
ALTER TABLE public.boot_timeline ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME public.boot_timeline_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE public.claims (
    id uuid NOT NULL,
    name text NOT NULL COLLATE pg_catalog."C",
    labels jsonb DEFAULT '{}'::jsonb NOT NULL,
    revision integer DEFAULT 1 NOT NULL,
    spec json NOT NULL,
    status jsonb DEFAULT '{}'::jsonb NOT NULL,
    secrets public.sealed_secrets DEFAULT '{}'::json NOT NULL,
    created_at timestamp with time zone DEFAULT now() NOT NULL,
    updated_at timestamp with time zone DEFAULT now() NOT NULL,
    state text GENERATED ALWAYS AS ((status ->> 'state'::text)) STORED,
    placement_group_id uuid GENERATED ALWAYS AS ((((status -> 'placementGroup'::text) ->> 'id'::text))::uuid) STORED
);
CREATE TABLE public.default_parameters (
    name text NOT NULL COLLATE pg_catalog."C",
    value json NOT NULL
);
CREATE TABLE public.events (
    id bigint NOT NULL,
    at timestamp with time zone DEFAULT now() NOT NULL,
    kind text NOT NULL,
    record_id uuid NOT NULL,
    name text NOT NULL,
    type text NOT NULL,
    message text NOT NULL
);
ALTER TABLE public.events ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME public.events_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE public.hardware (
    id uuid NOT NULL,
    name text NOT NULL COLLATE pg_catalog."C",
    labels jsonb DEFAULT '{}'::jsonb NOT NULL,
    revision integer DEFAULT 1 NOT NULL,
    spec json NOT NULL,
    status jsonb DEFAULT '{}'::jsonb NOT NULL,
    secrets public.sealed_secrets DEFAULT '{}'::json NOT NULL,
    created_at timestamp with time zone DEFAULT now() NOT NULL,
    updated_at timestamp with time zone DEFAULT now() NOT NULL,
    phase text GENERATED ALWAYS AS (
CASE
    WHEN ((status ->> 'standing'::text) = ANY (ARRAY['discovered'::text, 'rejected'::text, 'retired'::text])) THEN (status ->> 'standing'::text)
    WHEN (((status -> 'wipe'::text) ->> 'state'::text) = 'due'::text) THEN 'wiping'::text
    WHEN (((status -> 'wipe'::text) ->> 'state'::text) = 'failed'::text) THEN 'quarantined'::text
    WHEN (status ?| ARRAY['claim'::text, 'installed'::text, 'adoptedAt'::text, 'takenBy'::text]) THEN 'in-use'::text
    WHEN ((status ->> 'standing'::text) = 'accepted'::text) THEN 'available'::text
    ELSE 'registered'::text
END) STORED NOT NULL,
    claim_id uuid GENERATED ALWAYS AS ((((status -> 'claim'::text) ->> 'id'::text))::uuid) STORED,
    bmc text GENERATED ALWAYS AS (((spec -> 'bmc'::text) ->> 'address'::text)) STORED,
    wanted_power text GENERATED ALWAYS AS (
CASE
    WHEN (((spec -> 'bmc'::text) IS NULL) OR ((status ->> 'standing'::text) IS DISTINCT FROM 'accepted'::text) OR (((status -> 'wipe'::text) ->> 'state'::text) <> 'done'::text) OR ((spec -> 'protected'::text) IS NOT NULL) OR ((spec -> 'cordoned'::text) IS NOT NULL)) THEN NULL::text
    WHEN ((spec -> 'power'::text) IS NOT NULL) THEN (spec ->> 'power'::text)
    WHEN (status ? 'claim'::text) THEN 'on'::text
    WHEN (NOT (status ?| ARRAY['installed'::text, 'adoptedAt'::text, 'takenBy'::text])) THEN 'off'::text
    ELSE NULL::text
END) STORED
);
CREATE TABLE public.hardware_identifiers (
    value text NOT NULL COLLATE pg_catalog."C",
    type text NOT NULL,
    hardware_id uuid NOT NULL,
    CONSTRAINT hardware_identifiers_type_check CHECK ((type = ANY (ARRAY['mac'::text, 'ip'::text])))
);
CREATE TABLE public.idempotency_keys (
    key text NOT NULL,
    fingerprint text NOT NULL,
    response json,
    created_at timestamp with time zone DEFAULT now() NOT NULL
);
CREATE TABLE public.image_blobs (
    content_id uuid NOT NULL,
    digest text NOT NULL COLLATE pg_catalog."C",
    data bytea NOT NULL
);
ALTER TABLE ONLY public.image_blobs ALTER COLUMN data SET STORAGE EXTERNAL;
CREATE TABLE public.image_contents (
    id uuid NOT NULL,
    lease_until timestamp with time zone,
    source text NOT NULL,
    summary json
);
CREATE TABLE public.image_uses (
    workflow_id uuid NOT NULL,
    image_id uuid NOT NULL,
    content_id uuid NOT NULL
);
CREATE TABLE public.images (
    id uuid NOT NULL,
    name text NOT NULL COLLATE pg_catalog."C",
    labels jsonb DEFAULT '{}'::jsonb NOT NULL,
    revision integer DEFAULT 1 NOT NULL,
    spec json NOT NULL,
    status jsonb DEFAULT '{}'::jsonb NOT NULL,
    secrets public.sealed_secrets DEFAULT '{}'::json NOT NULL,
    created_at timestamp with time zone DEFAULT now() NOT NULL,
    updated_at timestamp with time zone DEFAULT now() NOT NULL,
    content_id uuid,
    import_id uuid
);
CREATE TABLE public.inserted_media (
    hardware_id uuid NOT NULL,
    at timestamp with time zone DEFAULT now() NOT NULL,
    due_at timestamp with time zone DEFAULT now() NOT NULL
);
CREATE TABLE public.knex_migrations (
    id integer NOT NULL,
    name character varying(255),
    batch integer,
    migration_time timestamp with time zone
);
CREATE SEQUENCE public.knex_migrations_id_seq
    AS integer
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.knex_migrations_id_seq OWNED BY public.knex_migrations.id;
CREATE TABLE public.knex_migrations_lock (
    index integer NOT NULL,
    is_locked integer
);
CREATE SEQUENCE public.knex_migrations_lock_index_seq
    AS integer
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.knex_migrations_lock_index_seq OWNED BY public.knex_migrations_lock.index;
CREATE TABLE public.leases (
    network_id uuid NOT NULL,
    address inet NOT NULL,
    pooled boolean NOT NULL,
    state text DEFAULT 'free'::text NOT NULL,
    mac text COLLATE pg_catalog."C",
    hardware_id uuid,
    reserved boolean DEFAULT false NOT NULL,
    expires_at timestamp with time zone DEFAULT '1970-01-01 00:00:00+00'::timestamp with time zone NOT NULL,
    CONSTRAINT leases_state_check CHECK ((state = ANY (ARRAY['free'::text, 'offered'::text, 'bound'::text, 'declined'::text])))
);
CREATE VIEW public.live_image_uses AS
 SELECT u.workflow_id,
    u.image_id,
    u.content_id
   FROM public.image_uses u
  WHERE (EXISTS ( SELECT
           FROM public.assignments a
          WHERE (a.workflow_id = u.workflow_id)));
CREATE TABLE public.network_reports (
    network_id uuid NOT NULL,
    server_id uuid NOT NULL,
    host text NOT NULL,
    address text,
    problem text,
    at timestamp with time zone DEFAULT now() NOT NULL
);
CREATE TABLE public.networks (
    id uuid NOT NULL,
    name text NOT NULL COLLATE pg_catalog."C",
    labels jsonb DEFAULT '{}'::jsonb NOT NULL,
    revision integer DEFAULT 1 NOT NULL,
    spec json NOT NULL,
    status jsonb DEFAULT '{}'::jsonb NOT NULL,
    secrets public.sealed_secrets DEFAULT '{}'::json NOT NULL,
    created_at timestamp with time zone DEFAULT now() NOT NULL,
    updated_at timestamp with time zone DEFAULT now() NOT NULL
);
CREATE TABLE public.placement_groups (
    id uuid NOT NULL,
    name text NOT NULL COLLATE pg_catalog."C",
    labels jsonb DEFAULT '{}'::jsonb NOT NULL,
    revision integer DEFAULT 1 NOT NULL,
    spec json NOT NULL,
    status jsonb DEFAULT '{}'::jsonb NOT NULL,
    secrets public.sealed_secrets DEFAULT '{}'::json NOT NULL,
    created_at timestamp with time zone DEFAULT now() NOT NULL,
    updated_at timestamp with time zone DEFAULT now() NOT NULL
);
CREATE TABLE public.power (
    hardware_id uuid NOT NULL,
    address text NOT NULL,
    state text NOT NULL,
    trouble text,
    message text,
    memory json NOT NULL,
    asked_at timestamp with time zone NOT NULL
)
WITH (fillfactor='70');
CREATE TABLE public.power_requests (
    id uuid NOT NULL,
    seq bigint NOT NULL,
    hardware_id uuid NOT NULL,
    state text DEFAULT 'pending'::text NOT NULL,
    request json NOT NULL,
    progress json DEFAULT '{}'::json NOT NULL,
    message text DEFAULT ''::text NOT NULL,
    holds boolean DEFAULT false NOT NULL,
    due_at timestamp with time zone DEFAULT now() NOT NULL,
    created_at timestamp with time zone DEFAULT now() NOT NULL,
    CONSTRAINT power_requests_state_check CHECK ((state = ANY (ARRAY['pending'::text, 'done'::text, 'failed'::text])))
);
ALTER TABLE public.power_requests ALTER COLUMN seq ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME public.power_requests_seq_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE public.power_reviews (
    hardware_id uuid NOT NULL,
    situation text NOT NULL,
    due_at timestamp with time zone NOT NULL
)
WITH (fillfactor='70');
CREATE TABLE public.record_columns (
    id uuid NOT NULL,
    name text NOT NULL COLLATE pg_catalog."C",
    labels jsonb DEFAULT '{}'::jsonb NOT NULL,
    revision integer DEFAULT 1 NOT NULL,
    spec json NOT NULL,
    status jsonb DEFAULT '{}'::jsonb NOT NULL,
    secrets public.sealed_secrets DEFAULT '{}'::json NOT NULL,
    created_at timestamp with time zone DEFAULT now() NOT NULL,
    updated_at timestamp with time zone DEFAULT now() NOT NULL
);
CREATE TABLE public.rollouts (
    id uuid NOT NULL,
    name text NOT NULL COLLATE pg_catalog."C",
    labels jsonb DEFAULT '{}'::jsonb NOT NULL,
    revision integer DEFAULT 1 NOT NULL,
    spec json NOT NULL,
    status jsonb DEFAULT '{}'::jsonb NOT NULL,
    secrets public.sealed_secrets DEFAULT '{}'::json NOT NULL,
    created_at timestamp with time zone DEFAULT now() NOT NULL,
    updated_at timestamp with time zone DEFAULT now() NOT NULL,
    state text GENERATED ALWAYS AS ((status ->> 'state'::text)) STORED,
    active boolean GENERATED ALWAYS AS ((((status ->> 'state'::text) = 'running'::text) OR (((status -> 'counts'::text) -> 'running'::text) > '0'::jsonb))) STORED
);
CREATE TABLE public.secrets (
    id uuid NOT NULL,
    name text NOT NULL COLLATE pg_catalog."C",
    labels jsonb DEFAULT '{}'::jsonb NOT NULL,
    revision integer DEFAULT 1 NOT NULL,
    spec json NOT NULL,
    status jsonb DEFAULT '{}'::jsonb NOT NULL,
    secrets public.sealed_secrets DEFAULT '{}'::json NOT NULL,
    created_at timestamp with time zone DEFAULT now() NOT NULL,
    updated_at timestamp with time zone DEFAULT now() NOT NULL
);
CREATE TABLE public.servers (
    id uuid NOT NULL,
    whereabouts json NOT NULL,
    seen_at timestamp with time zone DEFAULT now() NOT NULL
);
CREATE TABLE public.settings (
    name text NOT NULL,
    value json NOT NULL
);
CREATE TABLE public.template_revisions (
    template_id uuid NOT NULL,
    revision integer NOT NULL,
    spec json NOT NULL,
    origin json NOT NULL,
    created_at timestamp with time zone DEFAULT now() NOT NULL
);
CREATE TABLE public.templates (
    id uuid NOT NULL,
    name text NOT NULL COLLATE pg_catalog."C",
    labels jsonb DEFAULT '{}'::jsonb NOT NULL,
    revision integer DEFAULT 1 NOT NULL,
    spec json NOT NULL,
    status jsonb DEFAULT '{}'::jsonb NOT NULL,
    secrets public.sealed_secrets DEFAULT '{}'::json NOT NULL,
    created_at timestamp with time zone DEFAULT now() NOT NULL,
    updated_at timestamp with time zone DEFAULT now() NOT NULL
);
CREATE TABLE public.tinkerbell_bmc_parts (
    kind text NOT NULL,
    name text NOT NULL,
    namespace text NOT NULL,
    data jsonb NOT NULL,
    secrets public.sealed_secrets NOT NULL,
    updated_at timestamp with time zone DEFAULT now() NOT NULL,
    CONSTRAINT tinkerbell_bmc_parts_kind_check CHECK ((kind = ANY (ARRAY['Machine'::text, 'Secret'::text])))
);
CREATE TABLE public.tokens (
    id uuid DEFAULT gen_random_uuid() NOT NULL,
    type text DEFAULT 'token'::text NOT NULL,
    parent_id uuid,
    name text NOT NULL COLLATE pg_catalog."C",
    role text NOT NULL,
    sha256 bytea NOT NULL,
    created_by text,
    created_at timestamp with time zone DEFAULT now() NOT NULL,
    expires_at timestamp with time zone,
    used_at timestamp with time zone,
    revoked_at timestamp with time zone,
    CONSTRAINT tokens_role_check CHECK ((role = ANY (ARRAY['viewer'::text, 'operator'::text, 'admin'::text]))),
    CONSTRAINT tokens_type_check CHECK ((type = ANY (ARRAY['token'::text, 'code'::text, 'session'::text])))
);
CREATE TABLE public.workflows (
    id uuid NOT NULL,
    name text NOT NULL COLLATE pg_catalog."C",
    labels jsonb DEFAULT '{}'::jsonb NOT NULL,
    revision integer DEFAULT 1 NOT NULL,
    spec json NOT NULL,
    status json NOT NULL,
    secrets public.sealed_secrets DEFAULT '{}'::json NOT NULL,
    created_at timestamp with time zone DEFAULT now() NOT NULL,
    updated_at timestamp with time zone DEFAULT now() NOT NULL,
    seq bigint NOT NULL,
    state text NOT NULL,
    template_id uuid,
    template_revision integer,
    hardware_ids uuid[] NOT NULL,
    plan json,
    CONSTRAINT workflows_state_check CHECK ((state = ANY (ARRAY['pending'::text, 'running'::text, 'success'::text, 'failed'::text, 'timeout'::text, 'cancelled'::text])))
)
WITH (fillfactor='85');
ALTER TABLE public.workflows ALTER COLUMN seq ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME public.workflows_seq_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
ALTER TABLE ONLY public.knex_migrations ALTER COLUMN id SET DEFAULT nextval('public.knex_migrations_id_seq'::regclass);
ALTER TABLE ONLY public.knex_migrations_lock ALTER COLUMN index SET DEFAULT nextval('public.knex_migrations_lock_index_seq'::regclass);
COPY public.agent_keys (ca, secrets) FROM stdin;
MIIBPjCB5aADAgECAgkBJ24kNgEWqCYwCgYIKoZIzj0EAwIwEDEOMAwGA1UEAxMFSW5nb3QwIBcNNzAwMTAxMDAwMDAwWhgPOTk5OTEyMzEyMzU5NTlaMBAxDjAMBgNVBAMTBUluZ290MFkwEwYHKoZIzj0CAQYIKoZIzj0DAQcDQgAEZbppprftGYaR589bnibWINpWI8BzuYWfRlmZUpQegI9S5LEQHiczE9B+UArc7IAkVVbD7Ox6Do39TuG1gW3TI6MmMCQwEgYDVR0TAQH/BAgwBgEB/wIBADAOBgNVHQ8BAf8EBAMCAgQwCgYIKoZIzj0EAwIDSAAwRQIhAJ5fb2ZI/E+lj5/IM6fvyE3RJ0wAbJhDFJmP6CESMN8xAiAiWsk7z6PLGBCxafiyzHfTAPzPobHvf3hGtXIc6vZ+5w==	{"keys":"sealed:108f73534069:YjqMJpNMgwrAKwFuaIahccYiX8qY/OM5+6z/KA9J7JvRdER8h/7aKkDL1mS5gTJ4xymS8qZkfVT5Xeu2ymLQ4CD6qAEzq2/CqyAocBsiqgVAewzLg5JQTlCBnTVjRwCghHEpLeRPF7a5KmZdENs+cVCJ9iGCIr8COibiAqYJqesYemjDjtSugPzLuWEVChbYGnFXMo/46C5K/tVLHV8p13mlCYU1Bs9n+JUM7xmcON7PTP1yBsO+fx1gNxQ3GyVlNXwxXmbFzYYnfLlzguo/7rVGoFY+rkoVZQLxLXf5bj2qYOhNdDReP3VsbRpUv1GnKyEqHY+YJLPgBLzcAPPnh9lMbvy1DZ7/c8suFCY8eCuxTd4FiB2v62pVTv65Tc/PfQ=="}
\.
COPY public.agents (hardware_id, boot_id, past_boot_ids, version, server_id, stream_id, since) FROM stdin;
3496f324-e300-4e53-a51e-c4e51125d2c7	c0c1ee9e-ab1f-4ec8-9316-604e5b400ffe	{}	0.1.0	\N	\N	2026-12-25 16:59:01.667918+00
\.
COPY public.assignments (hardware_id, workflow_id, boots_agent, wanted, expects_agent, attempt_id, progress, probe, due_at, power) FROM stdin;
8a6ff602-324e-427a-9799-3f8e8c057d62	02fa2e3a-1b3f-4e6a-9002-00c16451caae	t	t	f	\N	\N	\N	2026-12-25 18:58:59.102+00	\N
2ee31c80-8342-4fd0-8d5a-1a1b5b1ec0e9	a09ad88f-bdca-42e7-8b78-2bd05c2e2ad2	t	t	f	\N	\N	\N	2026-12-25 18:58:59.333+00	\N
\.
COPY public.attempt_output (workflow_id, attempt_id, start, data, at) FROM stdin;
156edec8-1b85-4ba5-accf-a0628825eafc	156edec8-1b85-4ba5-accf-a0628825eafc.f3bf5c859655	0	\\x636865636b65640a	2026-12-25 16:59:00.448579+00
\.
COPY public.audit (id, at, actor, role, address, request_id, method, path, status, options, records) FROM stdin;
1	2026-12-25 16:58:58.8503+00	admin-cc0b2b5e	admin	127.0.0.1	e853ccda-bb7a-45a6-a07e-bda44647f9c8	POST	/api/v1/images/os/upload	200	{}	[{"kind": "Image", "name": "os"}]
2	2026-12-25 16:58:59.026072+00	admin-cc0b2b5e	admin	127.0.0.1	c5a828ee-a05d-4b27-bfb2-74cc9da94ef8	POST	/api/v1/apply	200	{}	[{"kind": "Secret", "name": "site", "result": "created"}, {"kind": "Network", "name": "lan", "result": "created"}, {"kind": "Hardware", "name": "done", "result": "created"}, {"kind": "Hardware", "name": "waiting", "result": "created"}, {"kind": "Hardware", "name": "pooled", "result": "created"}, {"kind": "Hardware", "name": "rolled", "result": "created"}, {"kind": "Hardware", "name": "managed", "result": "created"}, {"kind": "Template", "name": "check", "result": "created"}, {"kind": "Workflow", "name": "done", "result": "created"}, {"kind": "Workflow", "name": "waiting", "result": "created"}, {"kind": "PlacementGroup", "name": "spread", "result": "created"}]
3	2026-12-25 16:58:59.148012+00	admin-cc0b2b5e	admin	127.0.0.1	6cc08bd3-03fc-4a41-894c-1f2c2913fded	POST	/api/v1/hardware/pooled/accept	200	{"wipe":false}	[{"kind": "Hardware", "name": "pooled"}]
4	2026-12-25 16:58:59.218213+00	admin-cc0b2b5e	admin	127.0.0.1	df71a170-da57-421e-b14a-95f73cb6252a	POST	/api/v1/apply	200	{}	[{"kind": "Claim", "name": "one", "result": "created"}, {"kind": "Rollout", "name": "rack", "result": "created"}]
5	2026-12-25 16:58:59.383308+00	admin-cc0b2b5e	admin	127.0.0.1	195212f4-1172-46c4-bed2-895aa28994a4	POST	/api/v1/tokens	201	{"role":"viewer","expires":"never"}	[{"kind": "Token", "name": "alice"}]
6	2026-12-25 16:58:59.401887+00	admin-cc0b2b5e	admin	127.0.0.1	f558a8bf-5b3b-4ace-b76b-5252acfac196	POST	/api/v1/hardware/done/agent-env	200	{}	[{"kind": "Hardware", "name": "done"}]
\.
COPY public.bmcs (endpoint, holder, held_until, refusals) FROM stdin;
\.
COPY public.boot_credentials (hardware_id, issued_at, holder) FROM stdin;
\.
COPY public.boot_timeline (id, mac, known, at, stage, outcome, message, network, relay) FROM stdin;
\.
COPY public.claims (id, name, labels, revision, spec, status, secrets, created_at, updated_at) FROM stdin;
3df5bb45-d28d-46ea-a5e5-e052abe2df5c	one	{}	1	{"count":1,"selector":{"rack":"pooled"},"placementGroup":"spread"}	{"state": "bound", "members": [{"index": 0, "state": "bound", "hardware": "pooled", "hardwareId": "1fa71b0f-3886-4e38-a918-6872efb4e434", "providerId": "ingot://1fa71b0f-3886-4e38-a918-6872efb4e434"}], "message": "has its 1 machine", "placementGroup": {"id": "1e663d39-3562-480c-9f63-3834936e7059", "name": "spread"}}	{}	2026-12-25 16:58:59.219752+00	2026-12-25 16:58:59.219752+00
\.
COPY public.default_parameters (name, value) FROM stdin;
\.
COPY public.events (id, at, kind, record_id, name, type, message) FROM stdin;
1	2026-12-25 16:58:57.975825+00	Template	0d886077-11a7-444f-b94f-b55c04a3e7f3	hello	created	created
2	2026-12-25 16:58:58.004913+00	Template	eb1e117b-c514-467e-b2d3-2910ed52ebc0	linux-user-data	created	created
3	2026-12-25 16:58:58.027354+00	Template	aea5d064-37ef-4b4a-937c-53b68de97cad	linux	created	created
4	2026-12-25 16:58:58.036506+00	Template	3c722163-d920-4011-b42d-6a9caf092a43	rescue	created	created
5	2026-12-25 16:58:58.044201+00	Template	b6f5f51e-d525-46d8-a232-fc8ea0b04f16	retire	created	created
6	2026-12-25 16:58:58.052262+00	Template	8e3ab7d1-d7c2-48a5-bc7a-8117924d610d	wipe	created	created
7	2026-12-25 16:58:58.894413+00	Image	ccb69ca8-12e7-4b6f-9481-bf4fab5e1672	os	imported	imported sha256:e35f60cdb04ae834629f908bf7c3817791155dba12f3dbc522731cb34535449d
8	2026-12-25 16:58:59.032292+00	Secret	74c209ac-a7f5-4830-803d-4356e4a5dc83	site	created	created
9	2026-12-25 16:58:59.032292+00	Network	e51bf9fa-ef4b-455a-84e7-29e5163f05a3	lan	created	created
10	2026-12-25 16:58:59.032292+00	Hardware	3496f324-e300-4e53-a51e-c4e51125d2c7	done	created	created
11	2026-12-25 16:58:59.032292+00	Hardware	8a6ff602-324e-427a-9799-3f8e8c057d62	waiting	created	created
12	2026-12-25 16:58:59.032292+00	Hardware	1fa71b0f-3886-4e38-a918-6872efb4e434	pooled	created	created
13	2026-12-25 16:58:59.032292+00	Hardware	2ee31c80-8342-4fd0-8d5a-1a1b5b1ec0e9	rolled	created	created
14	2026-12-25 16:58:59.032292+00	Hardware	50c9f1fc-9460-4c55-9d8a-2c937c894d96	managed	created	created
15	2026-12-25 16:58:59.032292+00	Template	ec5ce0eb-9420-47a7-a5eb-490a5e30e784	check	created	created
16	2026-12-25 16:58:59.032292+00	Workflow	156edec8-1b85-4ba5-accf-a0628825eafc	done	created	created
17	2026-12-25 16:58:59.032292+00	Workflow	02fa2e3a-1b3f-4e6a-9002-00c16451caae	waiting	created	created
18	2026-12-25 16:58:59.032292+00	PlacementGroup	1e663d39-3562-480c-9f63-3834936e7059	spread	created	created
19	2026-12-25 16:58:59.157108+00	Hardware	1fa71b0f-3886-4e38-a918-6872efb4e434	pooled	accepted	accepted, with its disks as they are
20	2026-12-25 16:58:59.219752+00	Claim	3df5bb45-d28d-46ea-a5e5-e052abe2df5c	one	created	created
21	2026-12-25 16:58:59.219752+00	Hardware	1fa71b0f-3886-4e38-a918-6872efb4e434	pooled	claimed	claimed by one
22	2026-12-25 16:58:59.219752+00	Claim	3df5bb45-d28d-46ea-a5e5-e052abe2df5c	one	bound	has its 1 machine
23	2026-12-25 16:58:59.219752+00	Rollout	5f08f044-a362-4821-aea7-9aad5ce89017	rack	created	created
24	2026-12-25 16:58:59.219752+00	Workflow	a09ad88f-bdca-42e7-8b78-2bd05c2e2ad2	rack-rolled-8782ba1e	created	created
25	2026-12-25 16:59:00.170217+00	Hardware	3496f324-e300-4e53-a51e-c4e51125d2c7	done	agent-started	agent 0.1.0 connected
26	2026-12-25 16:59:00.202424+00	Workflow	156edec8-1b85-4ba5-accf-a0628825eafc	done	started	started
27	2026-12-25 16:59:00.202424+00	Workflow	156edec8-1b85-4ba5-accf-a0628825eafc	done	action-started	"check" on done started
28	2026-12-25 16:59:00.477921+00	Workflow	156edec8-1b85-4ba5-accf-a0628825eafc	done	action-succeeded	"check" on done succeeded in 177ms
29	2026-12-25 16:59:00.477921+00	Workflow	156edec8-1b85-4ba5-accf-a0628825eafc	done	success	every action succeeded
\.
COPY public.hardware (id, name, labels, revision, spec, status, secrets, created_at, updated_at) FROM stdin;
8a6ff602-324e-427a-9799-3f8e8c057d62	waiting	{"rack": "waiting"}	1	{"arch":"x86_64","interfaces":[{"mac":"52:54:00:00:00:02"}]}	{}	{}	2026-12-25 16:58:59.032292+00	2026-12-25 16:58:59.032292+00
2ee31c80-8342-4fd0-8d5a-1a1b5b1ec0e9	rolled	{"rack": "rolled"}	1	{"arch":"x86_64","interfaces":[{"mac":"52:54:00:00:00:04"}]}	{}	{}	2026-12-25 16:58:59.032292+00	2026-12-25 16:58:59.032292+00
50c9f1fc-9460-4c55-9d8a-2c937c894d96	managed	{}	1	{"arch":"x86_64","interfaces":[{"mac":"52:54:00:00:00:05"}],"bmc":{"address":"ipmi://127.0.0.1:9","username":"admin","password":"********"}}	{}	{"bmcPassword":"sealed:108f73534069:m7WvrL+pyJVmxdJIaYsWRctyQwm4M0NNwHxZMA1ajGmU8kTHQQ=="}	2026-12-25 16:58:59.032292+00	2026-12-25 16:58:59.032292+00
1fa71b0f-3886-4e38-a918-6872efb4e434	pooled	{"rack": "pooled"}	1	{"arch":"x86_64","interfaces":[{"mac":"52:54:00:00:00:03"}]}	{"claim": {"id": "3df5bb45-d28d-46ea-a5e5-e052abe2df5c", "name": "one"}, "standing": "accepted"}	{}	2026-12-25 16:58:59.032292+00	2026-12-25 16:58:59.219752+00
3496f324-e300-4e53-a51e-c4e51125d2c7	done	{"rack": "done"}	1	{"arch":"x86_64","interfaces":[{"mac":"52:54:00:00:00:01"}]}	{}	{}	2026-12-25 16:58:59.032292+00	2026-12-25 16:59:00.170217+00
\.
COPY public.hardware_identifiers (value, type, hardware_id) FROM stdin;
52:54:00:00:00:01	mac	3496f324-e300-4e53-a51e-c4e51125d2c7
52:54:00:00:00:02	mac	8a6ff602-324e-427a-9799-3f8e8c057d62
52:54:00:00:00:03	mac	1fa71b0f-3886-4e38-a918-6872efb4e434
52:54:00:00:00:04	mac	2ee31c80-8342-4fd0-8d5a-1a1b5b1ec0e9
52:54:00:00:00:05	mac	50c9f1fc-9460-4c55-9d8a-2c937c894d96
\.
COPY public.idempotency_keys (key, fingerprint, response, created_at) FROM stdin;
\.
COPY public.image_blobs (content_id, digest, data) FROM stdin;
96571e81-c618-4b4d-8df8-6da0a77eaaac	sha256:04f5eadab49fd15625e05f7677748665289d0e778c388765ead0e954d40901d3	\\x28b52ffda0000010007c0000200055aa000200fcfd201f7d54770502001000020010000200100002001000020010000200100002001000010000
96571e81-c618-4b4d-8df8-6da0a77eaaac	sha256:54395a0015d06660f8288667d1aa4610439a2376b8019a5e6adae21b99248a0f	\\x7b2276657273696f6e223a312c2273697a65223a313034383537362c22646967657374223a227368613235363a65333566363063646230346165383334363239663930386266376333383137373931313535646261313266336462633532323733316362333435333534343964222c226368756e6b73223a5b7b22646967657374223a227368613235363a30346635656164616234396664313536323565303566373637373734383636353238396430653737386333383837363565616430653935346434303930316433222c226c656e677468223a35382c22657874656e7473223a5b5b302c313034383537365d5d7d5d7d
\.
COPY public.image_contents (id, lease_until, source, summary) FROM stdin;
96571e81-c618-4b4d-8df8-6da0a77eaaac	\N	sha256:935b2850ca7b1cb49a5d0bb5f46fcf3f8df69c975f89dc4f6f0af63c53af8bbe	{"digest":"sha256:e35f60cdb04ae834629f908bf7c3817791155dba12f3dbc522731cb34535449d","index":"sha256:54395a0015d06660f8288667d1aa4610439a2376b8019a5e6adae21b99248a0f","size":1048576,"dataBytes":1048576,"storedBytes":58,"importedAt":"2026-12-25T16:58:58.894Z"}
\.
COPY public.image_uses (workflow_id, image_id, content_id) FROM stdin;
\.
COPY public.images (id, name, labels, revision, spec, status, secrets, created_at, updated_at, content_id, import_id) FROM stdin;
ccb69ca8-12e7-4b6f-9481-bf4fab5e1672	os	{}	1	{"file":"os.raw"}	{"state": "ready"}	{}	2026-12-25 16:58:58.894413+00	2026-12-25 16:58:58.894413+00	96571e81-c618-4b4d-8df8-6da0a77eaaac	\N
\.
COPY public.inserted_media (hardware_id, at, due_at) FROM stdin;
\.
COPY public.knex_migrations (id, name, batch, migration_time) FROM stdin;
1	001_records.sql	1	2026-12-25 16:58:57.663+00
2	002_workflows.sql	1	2026-12-25 16:58:57.688+00
3	003_networks.sql	1	2026-12-25 16:58:57.704+00
4	004_images.sql	1	2026-12-25 16:58:57.72+00
5	005_lifecycle.sql	1	2026-12-25 16:58:57.771+00
6	006_tinkerbell.sql	1	2026-12-25 16:58:57.778+00
7	007_fleet.sql	1	2026-12-25 16:58:57.804+00
8	008_production.sql	1	2026-12-25 16:58:57.92+00
\.
COPY public.knex_migrations_lock (index, is_locked) FROM stdin;
1	0
\.
COPY public.leases (network_id, address, pooled, state, mac, hardware_id, reserved, expires_at) FROM stdin;
\.
COPY public.network_reports (network_id, server_id, host, address, problem, at) FROM stdin;
\.
COPY public.networks (id, name, labels, revision, spec, status, secrets, created_at, updated_at) FROM stdin;
e51bf9fa-ef4b-455a-84e7-29e5163f05a3	lan	{}	1	{"cidr":"192.0.2.0/24","interface":"absent0","dhcp":{"mode":"external"}}	{}	{}	2026-12-25 16:58:59.032292+00	2026-12-25 16:58:59.032292+00
\.
COPY public.placement_groups (id, name, labels, revision, spec, status, secrets, created_at, updated_at) FROM stdin;
1e663d39-3562-480c-9f63-3834936e7059	spread	{}	1	{"policy":"anti-affinity","topologyKey":"rack"}	{}	{}	2026-12-25 16:58:59.032292+00	2026-12-25 16:58:59.032292+00
\.
COPY public.power (hardware_id, address, state, trouble, message, memory, asked_at) FROM stdin;
\.
COPY public.power_requests (id, seq, hardware_id, state, request, progress, message, holds, due_at, created_at) FROM stdin;
\.
COPY public.power_reviews (hardware_id, situation, due_at) FROM stdin;
\.
COPY public.record_columns (id, name, labels, revision, spec, status, secrets, created_at, updated_at) FROM stdin;
\.
COPY public.rollouts (id, name, labels, revision, spec, status, secrets, created_at, updated_at) FROM stdin;
5f08f044-a362-4821-aea7-9aad5ce89017	rack	{}	1	{"selector":{"rack":"rolled"},"template":"check","maxParallel":1,"maxFailures":1}	{"state": "running", "counts": {"failed": 0, "running": 1, "skipped": 0, "success": 0, "waiting": 0, "cancelled": 0}, "message": "0 of 1 succeeded, 1 running", "targets": [{"state": "running", "message": "waiting for rolled to netboot: power it on, or restart it", "hardware": "rolled", "workflow": "rack-rolled-8782ba1e", "hardwareId": "2ee31c80-8342-4fd0-8d5a-1a1b5b1ec0e9", "workflowId": "a09ad88f-bdca-42e7-8b78-2bd05c2e2ad2"}], "listedAt": "2026-12-25T16:58:59.298Z", "template": {"id": "ec5ce0eb-9420-47a7-a5eb-490a5e30e784", "name": "check", "revision": 1}}	{}	2026-12-25 16:58:59.219752+00	2026-12-25 16:58:59.361116+00
\.
COPY public.secrets (id, name, labels, revision, spec, status, secrets, created_at, updated_at) FROM stdin;
74c209ac-a7f5-4830-803d-4356e4a5dc83	site	{}	1	{"data":{"word":"********"}}	{}	{"data.word":"sealed:108f73534069:xAs1e/q5LW0Fsv9gal/hZH6N5l2kw+C1xnHr7jmFOlUqLagj"}	2026-12-25 16:58:59.032292+00	2026-12-25 16:58:59.032292+00
\.
COPY public.servers (id, whereabouts, seen_at) FROM stdin;
\.
COPY public.settings (name, value) FROM stdin;
shipped-template/hello	true
shipped-template/linux-user-data	true
shipped-template/linux	true
shipped-template/rescue	true
shipped-template/retire	true
shipped-template/wipe	true
continuity	{"epochs":["494776de-c55a-48df-9e58-9f888af930c2"],"count":2,"place":"7723287220094329179/5/16432"}
encryption-key	{"file": "/var/lib/ingot/encryption.key", "host": "dump", "current": "108f73534069"}
\.
COPY public.template_revisions (template_id, revision, spec, origin, created_at) FROM stdin;
0d886077-11a7-444f-b94f-b55c04a3e7f3	1	{"description":"Boots the agent, which reports the machine's disks and ports, and changes nothing.","timeout":"2h","startTimeout":"2h","tasks":[{"name":"hello","actions":[{"name":"check in","uses":"noop"}]}]}	{"file":"templates/hello.yaml","lines":{"":1,"apiVersion":1,"kind":2,"metadata":3,"metadata.name":4,"spec":5,"spec.description":6,"spec.tasks":7,"spec.tasks[0]":8,"spec.tasks[0].name":8,"spec.tasks[0].actions":9,"spec.tasks[0].actions[0]":10,"spec.tasks[0].actions[0].name":10,"spec.tasks[0].actions[0].uses":10}}	2026-12-25 16:58:57.975825+00
eb1e117b-c514-467e-b2d3-2910ed52ebc0	1	{"description":"Installs any Linux image that has cloud-init, with user-data of your own.","parameters":{"image":{"type":"string","required":true,"description":"The URL of a disk image, or a name in the image library."},"checksum":{"type":"string","description":"sha256:HEX of the file at that URL, or the URL of a checksum list."},"userData":{"type":"string","required":true,"description":"Reaches cloud-init byte for byte, Jinja included."}},"timeout":"1h30m","startTimeout":"2h","tasks":[{"name":"install","actions":[{"name":"write","uses":"write-image","with":{"image":"{{params.image}}","checksum":"{{params.checksum}}"}},{"name":"seed","uses":"cloud-init"},{"name":"boot entry","uses":"boot-entry"},{"name":"restart","uses":"reboot"},{"name":"first boot","uses":"await-boot"}]}],"cloudInit":{"userData":"{{params.userData}}"}}	{"file":"templates/linux-user-data.yaml","lines":{"":1,"apiVersion":1,"kind":2,"metadata":3,"metadata.name":4,"spec":5,"spec.description":6,"spec.parameters":7,"spec.parameters.image":8,"spec.parameters.image.required":9,"spec.parameters.image.description":10,"spec.parameters.checksum":11,"spec.parameters.checksum.description":12,"spec.parameters.userData":13,"spec.parameters.userData.required":14,"spec.parameters.userData.description":15,"spec.timeout":16,"spec.tasks":17,"spec.tasks[0]":18,"spec.tasks[0].name":18,"spec.tasks[0].actions":19,"spec.tasks[0].actions[0]":20,"spec.tasks[0].actions[0].name":20,"spec.tasks[0].actions[0].uses":21,"spec.tasks[0].actions[0].with":22,"spec.tasks[0].actions[0].with.image":23,"spec.tasks[0].actions[0].with.checksum":24,"spec.tasks[0].actions[1]":25,"spec.tasks[0].actions[1].name":25,"spec.tasks[0].actions[1].uses":25,"spec.tasks[0].actions[2]":26,"spec.tasks[0].actions[2].name":26,"spec.tasks[0].actions[2].uses":26,"spec.tasks[0].actions[3]":27,"spec.tasks[0].actions[3].name":27,"spec.tasks[0].actions[3].uses":27,"spec.tasks[0].actions[4]":28,"spec.tasks[0].actions[4].name":28,"spec.tasks[0].actions[4].uses":28,"spec.cloudInit":29,"spec.cloudInit.userData":30}}	2026-12-25 16:58:58.004913+00
aea5d064-37ef-4b4a-937c-53b68de97cad	1	{"description":"Installs any Linux image that has cloud-init, with your SSH keys for its default user.","parameters":{"image":{"type":"string","required":true,"description":"The URL of a disk image, or a name in the image library."},"checksum":{"type":"string","description":"sha256:HEX of the file at that URL, or the URL of a checksum list."},"sshKeys":{"type":"list","required":true,"description":"Public keys, one on each line."}},"timeout":"1h30m","startTimeout":"2h","tasks":[{"name":"install","actions":[{"name":"write","uses":"write-image","with":{"image":"{{params.image}}","checksum":"{{params.checksum}}"}},{"name":"seed","uses":"cloud-init"},{"name":"boot entry","uses":"boot-entry"},{"name":"restart","uses":"reboot"},{"name":"first boot","uses":"await-boot"}]}],"cloudInit":{"userData":{"hostname":"{{hardware.hostname}}","ssh_authorized_keys":"{{params.sshKeys}}"}}}	{"file":"templates/linux.yaml","lines":{"":1,"apiVersion":1,"kind":2,"metadata":3,"metadata.name":4,"spec":5,"spec.description":6,"spec.parameters":7,"spec.parameters.image":8,"spec.parameters.image.required":9,"spec.parameters.image.description":10,"spec.parameters.checksum":11,"spec.parameters.checksum.description":12,"spec.parameters.sshKeys":13,"spec.parameters.sshKeys.type":14,"spec.parameters.sshKeys.required":15,"spec.parameters.sshKeys.description":16,"spec.timeout":17,"spec.tasks":18,"spec.tasks[0]":19,"spec.tasks[0].name":19,"spec.tasks[0].actions":20,"spec.tasks[0].actions[0]":21,"spec.tasks[0].actions[0].name":21,"spec.tasks[0].actions[0].uses":22,"spec.tasks[0].actions[0].with":23,"spec.tasks[0].actions[0].with.image":24,"spec.tasks[0].actions[0].with.checksum":25,"spec.tasks[0].actions[1]":26,"spec.tasks[0].actions[1].name":26,"spec.tasks[0].actions[1].uses":26,"spec.tasks[0].actions[2]":27,"spec.tasks[0].actions[2].name":27,"spec.tasks[0].actions[2].uses":27,"spec.tasks[0].actions[3]":28,"spec.tasks[0].actions[3].name":28,"spec.tasks[0].actions[3].uses":28,"spec.tasks[0].actions[4]":29,"spec.tasks[0].actions[4].name":29,"spec.tasks[0].actions[4].uses":29,"spec.cloudInit":30,"spec.cloudInit.userData":31,"spec.cloudInit.userData.hostname":32,"spec.cloudInit.userData.ssh_authorized_keys":33}}	2026-12-25 16:58:58.027354+00
3c722163-d920-4011-b42d-6a9caf092a43	1	{"description":"Boots the machine into memory for a root login over SSH, and touches no disk.","parameters":{"sshKeys":{"type":"list","required":true,"description":"Public keys, one on each line."}},"timeout":"25h","startTimeout":"2h","tasks":[{"name":"rescue","actions":[{"name":"serve SSH","uses":"rescue","with":{"sshKeys":"{{params.sshKeys}}"}},{"name":"restart","uses":"reboot"}]}]}	{"file":"templates/rescue.yaml","lines":{"":1,"apiVersion":1,"kind":2,"metadata":3,"metadata.name":4,"spec":5,"spec.description":6,"spec.parameters":7,"spec.parameters.sshKeys":8,"spec.parameters.sshKeys.type":9,"spec.parameters.sshKeys.required":10,"spec.parameters.sshKeys.description":11,"spec.timeout":12,"spec.tasks":13,"spec.tasks[0]":14,"spec.tasks[0].name":14,"spec.tasks[0].actions":15,"spec.tasks[0].actions[0]":16,"spec.tasks[0].actions[0].name":16,"spec.tasks[0].actions[0].uses":16,"spec.tasks[0].actions[0].with":16,"spec.tasks[0].actions[0].with.sshKeys":16,"spec.tasks[0].actions[1]":17,"spec.tasks[0].actions[1].name":17,"spec.tasks[0].actions[1].uses":17}}	2026-12-25 16:58:58.036506+00
b6f5f51e-d525-46d8-a232-fc8ea0b04f16	1	{"description":"Erases all data on every fixed disk and switches the machine off. The reconciler runs it on retire.","timeout":"49h","startTimeout":"7d","tasks":[{"name":"retire","actions":[{"name":"erase","uses":"wipe","with":{"all":true,"method":"secure","fallback":"zero"}},{"name":"switch off","uses":"power-off"}]}]}	{"file":"templates/retire.yaml","lines":{"":1,"apiVersion":1,"kind":2,"metadata":3,"metadata.name":4,"spec":5,"spec.description":6,"spec.startTimeout":7,"spec.timeout":8,"spec.tasks":9,"spec.tasks[0]":10,"spec.tasks[0].name":10,"spec.tasks[0].actions":11,"spec.tasks[0].actions[0]":12,"spec.tasks[0].actions[0].name":12,"spec.tasks[0].actions[0].uses":12,"spec.tasks[0].actions[0].with":12,"spec.tasks[0].actions[0].with.all":12,"spec.tasks[0].actions[0].with.method":12,"spec.tasks[0].actions[0].with.fallback":12,"spec.tasks[0].actions[1]":13,"spec.tasks[0].actions[1].name":13,"spec.tasks[0].actions[1].uses":13}}	2026-12-25 16:58:58.044201+00
8e3ab7d1-d7c2-48a5-bc7a-8117924d610d	1	{"description":"Clears the partition tables and signatures of every fixed disk. The reconciler runs it on accept and release.","parameters":{"bmcUser":{"type":"string","default":"","description":"A user to create on the BMC. Set by accept --bmc-user."},"bmcPassword":{"type":"string","default":"","secret":true}},"timeout":"48h","startTimeout":"7d","tasks":[{"name":"wipe","actions":[{"name":"erase","uses":"wipe","with":{"all":true,"method":"quick"}},{"name":"create the BMC user","uses":"bmc-user","with":{"username":"{{params.bmcUser}}","password":"{{params.bmcPassword}}"},"if":"{{params.bmcUser}}"}]}]}	{"file":"templates/wipe.yaml","lines":{"":1,"apiVersion":1,"kind":2,"metadata":3,"metadata.name":4,"spec":5,"spec.description":6,"spec.parameters":7,"spec.parameters.bmcUser":8,"spec.parameters.bmcUser.default":8,"spec.parameters.bmcUser.description":8,"spec.parameters.bmcPassword":9,"spec.parameters.bmcPassword.default":9,"spec.parameters.bmcPassword.secret":9,"spec.startTimeout":11,"spec.timeout":12,"spec.tasks":13,"spec.tasks[0]":14,"spec.tasks[0].name":14,"spec.tasks[0].actions":15,"spec.tasks[0].actions[0]":16,"spec.tasks[0].actions[0].name":16,"spec.tasks[0].actions[0].uses":16,"spec.tasks[0].actions[0].with":16,"spec.tasks[0].actions[0].with.all":16,"spec.tasks[0].actions[0].with.method":16,"spec.tasks[0].actions[1]":17,"spec.tasks[0].actions[1].name":17,"spec.tasks[0].actions[1].uses":18,"spec.tasks[0].actions[1].if":19,"spec.tasks[0].actions[1].with":20,"spec.tasks[0].actions[1].with.username":20,"spec.tasks[0].actions[1].with.password":20}}	2026-12-25 16:58:58.052262+00
ec5ce0eb-9420-47a7-a5eb-490a5e30e784	1	{"timeout":"2h","startTimeout":"2h","tasks":[{"name":"main","actions":[{"name":"check","uses":"run","with":{"script":"test {{secrets.site.word}} = \\"$(printf ses%s ame)\\" && echo checked"}}]}]}	{"lines":{"":1,"apiVersion":1,"kind":1,"metadata":1,"metadata.name":1,"spec":1,"spec.tasks":1,"spec.tasks[0]":1,"spec.tasks[0].name":1,"spec.tasks[0].actions":1,"spec.tasks[0].actions[0]":1,"spec.tasks[0].actions[0].name":1,"spec.tasks[0].actions[0].uses":1,"spec.tasks[0].actions[0].with":1,"spec.tasks[0].actions[0].with.script":1}}	2026-12-25 16:58:59.032292+00
\.
COPY public.templates (id, name, labels, revision, spec, status, secrets, created_at, updated_at) FROM stdin;
0d886077-11a7-444f-b94f-b55c04a3e7f3	hello	{}	1	{"description":"Boots the agent, which reports the machine's disks and ports, and changes nothing.","timeout":"2h","startTimeout":"2h","tasks":[{"name":"hello","actions":[{"name":"check in","uses":"noop"}]}]}	{}	{}	2026-12-25 16:58:57.975825+00	2026-12-25 16:58:57.975825+00
eb1e117b-c514-467e-b2d3-2910ed52ebc0	linux-user-data	{}	1	{"description":"Installs any Linux image that has cloud-init, with user-data of your own.","parameters":{"image":{"type":"string","required":true,"description":"The URL of a disk image, or a name in the image library."},"checksum":{"type":"string","description":"sha256:HEX of the file at that URL, or the URL of a checksum list."},"userData":{"type":"string","required":true,"description":"Reaches cloud-init byte for byte, Jinja included."}},"timeout":"1h30m","startTimeout":"2h","tasks":[{"name":"install","actions":[{"name":"write","uses":"write-image","with":{"image":"{{params.image}}","checksum":"{{params.checksum}}"}},{"name":"seed","uses":"cloud-init"},{"name":"boot entry","uses":"boot-entry"},{"name":"restart","uses":"reboot"},{"name":"first boot","uses":"await-boot"}]}],"cloudInit":{"userData":"{{params.userData}}"}}	{}	{}	2026-12-25 16:58:58.004913+00	2026-12-25 16:58:58.004913+00
aea5d064-37ef-4b4a-937c-53b68de97cad	linux	{}	1	{"description":"Installs any Linux image that has cloud-init, with your SSH keys for its default user.","parameters":{"image":{"type":"string","required":true,"description":"The URL of a disk image, or a name in the image library."},"checksum":{"type":"string","description":"sha256:HEX of the file at that URL, or the URL of a checksum list."},"sshKeys":{"type":"list","required":true,"description":"Public keys, one on each line."}},"timeout":"1h30m","startTimeout":"2h","tasks":[{"name":"install","actions":[{"name":"write","uses":"write-image","with":{"image":"{{params.image}}","checksum":"{{params.checksum}}"}},{"name":"seed","uses":"cloud-init"},{"name":"boot entry","uses":"boot-entry"},{"name":"restart","uses":"reboot"},{"name":"first boot","uses":"await-boot"}]}],"cloudInit":{"userData":{"hostname":"{{hardware.hostname}}","ssh_authorized_keys":"{{params.sshKeys}}"}}}	{}	{}	2026-12-25 16:58:58.027354+00	2026-12-25 16:58:58.027354+00
3c722163-d920-4011-b42d-6a9caf092a43	rescue	{}	1	{"description":"Boots the machine into memory for a root login over SSH, and touches no disk.","parameters":{"sshKeys":{"type":"list","required":true,"description":"Public keys, one on each line."}},"timeout":"25h","startTimeout":"2h","tasks":[{"name":"rescue","actions":[{"name":"serve SSH","uses":"rescue","with":{"sshKeys":"{{params.sshKeys}}"}},{"name":"restart","uses":"reboot"}]}]}	{}	{}	2026-12-25 16:58:58.036506+00	2026-12-25 16:58:58.036506+00
b6f5f51e-d525-46d8-a232-fc8ea0b04f16	retire	{}	1	{"description":"Erases all data on every fixed disk and switches the machine off. The reconciler runs it on retire.","timeout":"49h","startTimeout":"7d","tasks":[{"name":"retire","actions":[{"name":"erase","uses":"wipe","with":{"all":true,"method":"secure","fallback":"zero"}},{"name":"switch off","uses":"power-off"}]}]}	{}	{}	2026-12-25 16:58:58.044201+00	2026-12-25 16:58:58.044201+00
8e3ab7d1-d7c2-48a5-bc7a-8117924d610d	wipe	{}	1	{"description":"Clears the partition tables and signatures of every fixed disk. The reconciler runs it on accept and release.","parameters":{"bmcUser":{"type":"string","default":"","description":"A user to create on the BMC. Set by accept --bmc-user."},"bmcPassword":{"type":"string","default":"","secret":true}},"timeout":"48h","startTimeout":"7d","tasks":[{"name":"wipe","actions":[{"name":"erase","uses":"wipe","with":{"all":true,"method":"quick"}},{"name":"create the BMC user","uses":"bmc-user","with":{"username":"{{params.bmcUser}}","password":"{{params.bmcPassword}}"},"if":"{{params.bmcUser}}"}]}]}	{}	{}	2026-12-25 16:58:58.052262+00	2026-12-25 16:58:58.052262+00
ec5ce0eb-9420-47a7-a5eb-490a5e30e784	check	{}	1	{"timeout":"2h","startTimeout":"2h","tasks":[{"name":"main","actions":[{"name":"check","uses":"run","with":{"script":"test {{secrets.site.word}} = \\"$(printf ses%s ame)\\" && echo checked"}}]}]}	{}	{}	2026-12-25 16:58:59.032292+00	2026-12-25 16:58:59.032292+00
\.
COPY public.tinkerbell_bmc_parts (kind, name, namespace, data, secrets, updated_at) FROM stdin;
\.
COPY public.tokens (id, type, parent_id, name, role, sha256, created_by, created_at, expires_at, used_at, revoked_at) FROM stdin;
d6aab094-1144-417c-b854-529f443a91c6	token	\N	admin-cc0b2b5e	admin	\\xcc0b2b5e84266b701f30563e59d714aa9cc1561d46fe6111975b2ad0885d09be	\N	2026-12-25 16:58:57.96553+00	\N	2026-12-25 16:58:58.848646+00	\N
2c3b34fc-eb59-49ee-b15c-0e1810019f12	token	\N	alice	viewer	\\x8055b399ba00813c5442f9deeabc07cc32b22f4bc3c86ef50f92473f4c23a0a3	admin-cc0b2b5e	2026-12-25 16:58:59.39001+00	\N	\N	\N
\.
COPY public.workflows (id, name, labels, revision, spec, status, secrets, created_at, updated_at, seq, state, template_id, template_revision, hardware_ids, plan) FROM stdin;
02fa2e3a-1b3f-4e6a-9002-00c16451caae	waiting	{}	1	{"template":"check","hardware":"waiting"}	{"state":"pending","message":"waiting for waiting to netboot: power it on, or restart it","diskWritten":false,"template":{"id":"ec5ce0eb-9420-47a7-a5eb-490a5e30e784","name":"check","revision":1},"workers":{"default":{"hardware":"waiting","hardwareId":"8a6ff602-324e-427a-9799-3f8e8c057d62","diskWritten":false}},"actions":[{"task":"main","name":"check","uses":"run","worker":"default","state":"pending","attempts":[]}],"startBy":"2026-12-25T18:58:59.102Z"}	{"params":"sealed:108f73534069:dcYzlpylfakCbJB7dhZR5ZntgZ78q/JoWY3fpsiqPVKZVvAQTsFLrKqdldSm2AferYg=","reportTokens":{"default":"RNs4nSz9DG-soaFfPE34R2zxDjf356_j"}}	2026-12-25 16:58:59.032292+00	2026-12-25 16:58:59.032292+00	2	pending	ec5ce0eb-9420-47a7-a5eb-490a5e30e784	1	{8a6ff602-324e-427a-9799-3f8e8c057d62}	{"workflow":{"id":"02fa2e3a-1b3f-4e6a-9002-00c16451caae","name":"waiting"},"timeout":"2h","startTimeout":"2h","params":{"site/word":"********"},"workers":{"default":{"machine":{"id":"8a6ff602-324e-427a-9799-3f8e8c057d62","name":"waiting","hostname":"waiting","labels":{"rack":"waiting"},"arch":"x86_64","interfaces":[{"mac":"52:54:00:00:00:02"}],"disks":[],"mac":"52:54:00:00:00:02"},"cloudInit":{"userData":"#cloud-config\\n{}\\n","metaData":"instance-id: ingot-02fa2e3a-1b3f-4e6a-9002-00c16451caae\\nlocal-hostname: waiting\\n","networkConfig":"version: 2\\nethernets:\\n  ingot-port0:\\n    match:\\n      macaddress: '52:54:00:00:00:02'\\n    dhcp4: true\\n    dhcp-identifier: mac\\n"}}},"tasks":[{"name":"main","worker":"default","actions":[{"name":"check","uses":"run","field":"spec.tasks[0].actions[0]","with":{"script":"test ******** = \\"$(printf ses%s ame)\\" && echo checked"},"deferred":[{"path":["script"],"source":"test {{secrets.site.word}} = \\"$(printf ses%s ame)\\" && echo checked"}],"timeout":"30m","retries":0,"backoff":"1s","repeatable":false}]}]}
a09ad88f-bdca-42e7-8b78-2bd05c2e2ad2	rack-rolled-8782ba1e	{"rollout": "rack"}	1	{"template":"check","templateRevision":1,"hardware":"rolled"}	{"state":"pending","message":"waiting for rolled to netboot: power it on, or restart it","diskWritten":false,"template":{"id":"ec5ce0eb-9420-47a7-a5eb-490a5e30e784","name":"check","revision":1},"workers":{"default":{"hardware":"rolled","hardwareId":"2ee31c80-8342-4fd0-8d5a-1a1b5b1ec0e9","diskWritten":false}},"actions":[{"task":"main","name":"check","uses":"run","worker":"default","state":"pending","attempts":[]}],"startBy":"2026-12-25T18:58:59.333Z"}	{"params":"sealed:108f73534069:vwwc8dNIfLPCYXsyMf3nfIDrTEhM4WZvg2kd/4w+30leXuhG+pq/7hDt7ZcdLhEFEyw=","reportTokens":{"default":"pMfEMehUeGMopyMxl1WpczfKmo8uY7-A"}}	2026-12-25 16:58:59.219752+00	2026-12-25 16:58:59.219752+00	3	pending	ec5ce0eb-9420-47a7-a5eb-490a5e30e784	1	{2ee31c80-8342-4fd0-8d5a-1a1b5b1ec0e9}	{"workflow":{"id":"a09ad88f-bdca-42e7-8b78-2bd05c2e2ad2","name":"rack-rolled-8782ba1e"},"timeout":"2h","startTimeout":"2h","params":{"site/word":"********"},"workers":{"default":{"machine":{"id":"2ee31c80-8342-4fd0-8d5a-1a1b5b1ec0e9","name":"rolled","hostname":"rolled","labels":{"rack":"rolled"},"arch":"x86_64","interfaces":[{"mac":"52:54:00:00:00:04"}],"disks":[],"mac":"52:54:00:00:00:04"},"cloudInit":{"userData":"#cloud-config\\n{}\\n","metaData":"instance-id: ingot-a09ad88f-bdca-42e7-8b78-2bd05c2e2ad2\\nlocal-hostname: rolled\\n","networkConfig":"version: 2\\nethernets:\\n  ingot-port0:\\n    match:\\n      macaddress: '52:54:00:00:00:04'\\n    dhcp4: true\\n    dhcp-identifier: mac\\n"}}},"tasks":[{"name":"main","worker":"default","actions":[{"name":"check","uses":"run","field":"spec.tasks[0].actions[0]","with":{"script":"test ******** = \\"$(printf ses%s ame)\\" && echo checked"},"deferred":[{"path":["script"],"source":"test {{secrets.site.word}} = \\"$(printf ses%s ame)\\" && echo checked"}],"timeout":"30m","retries":0,"backoff":"1s","repeatable":false}]}]}
156edec8-1b85-4ba5-accf-a0628825eafc	done	{}	1	{"template":"check","hardware":"done"}	{"state":"success","message":"every action succeeded","diskWritten":true,"template":{"id":"ec5ce0eb-9420-47a7-a5eb-490a5e30e784","name":"check","revision":1},"workers":{"default":{"hardware":"done","hardwareId":"3496f324-e300-4e53-a51e-c4e51125d2c7","diskWritten":true,"started":true}},"actions":[{"task":"main","name":"check","uses":"run","worker":"default","state":"success","attempts":[{"id":"156edec8-1b85-4ba5-accf-a0628825eafc.f3bf5c859655","state":"success","bootId":"c0c1ee9e-ab1f-4ec8-9316-604e5b400ffe","startedAt":"2026-12-25T16:59:00.211Z","deadline":"2026-12-25T17:29:00.211Z","diskWritten":true,"reported":true,"exitCode":0,"durationMs":177,"finishedAt":"2026-12-25T16:59:00.478Z"}]}],"startedAt":"2026-12-25T16:59:00.211Z","finishedAt":"2026-12-25T16:59:00.478Z"}	{"params":"sealed:108f73534069:DH5V9fGAP2K6/bAccA4pcZwru03EDwGY2Vp8A68uIybvc29buUxwdaDhgOoG2FWtOAw=","reportTokens":{"default":"yFEniXNQmggNUJKgZwy5F2Ymz43YeXJC"}}	2026-12-25 16:58:59.032292+00	2026-12-25 16:59:00.477921+00	1	success	ec5ce0eb-9420-47a7-a5eb-490a5e30e784	1	{3496f324-e300-4e53-a51e-c4e51125d2c7}	{"workflow":{"id":"156edec8-1b85-4ba5-accf-a0628825eafc","name":"done"},"timeout":"2h","startTimeout":"2h","params":{"site/word":"********"},"workers":{"default":{"machine":{"id":"3496f324-e300-4e53-a51e-c4e51125d2c7","name":"done","hostname":"done","labels":{"rack":"done"},"arch":"x86_64","interfaces":[{"mac":"52:54:00:00:00:01"}],"disks":[],"mac":"52:54:00:00:00:01"},"cloudInit":{"userData":"#cloud-config\\n{}\\n","metaData":"instance-id: ingot-156edec8-1b85-4ba5-accf-a0628825eafc\\nlocal-hostname: done\\n","networkConfig":"version: 2\\nethernets:\\n  ingot-port0:\\n    match:\\n      macaddress: '52:54:00:00:00:01'\\n    dhcp4: true\\n    dhcp-identifier: mac\\n"}}},"tasks":[{"name":"main","worker":"default","actions":[{"name":"check","uses":"run","field":"spec.tasks[0].actions[0]","with":{"script":"test ******** = \\"$(printf ses%s ame)\\" && echo checked"},"deferred":[{"path":["script"],"source":"test {{secrets.site.word}} = \\"$(printf ses%s ame)\\" && echo checked"}],"timeout":"30m","retries":0,"backoff":"1s","repeatable":false}]}]}
\.
SELECT pg_catalog.setval('public.audit_id_seq', 6, true);
SELECT pg_catalog.setval('public.boot_timeline_id_seq', 1, false);
SELECT pg_catalog.setval('public.events_id_seq', 29, true);
SELECT pg_catalog.setval('public.knex_migrations_id_seq', 8, true);
SELECT pg_catalog.setval('public.knex_migrations_lock_index_seq', 1, true);
SELECT pg_catalog.setval('public.power_requests_seq_seq', 1, false);
SELECT pg_catalog.setval('public.workflows_seq_seq', 3, true);
ALTER TABLE ONLY public.agents
    ADD CONSTRAINT agents_pkey PRIMARY KEY (hardware_id);
ALTER TABLE ONLY public.assignments
    ADD CONSTRAINT assignments_pkey PRIMARY KEY (hardware_id);
ALTER TABLE ONLY public.attempt_output
    ADD CONSTRAINT attempt_output_pkey PRIMARY KEY (workflow_id, attempt_id, start);
ALTER TABLE ONLY public.audit
    ADD CONSTRAINT audit_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.bmcs
    ADD CONSTRAINT bmcs_pkey PRIMARY KEY (endpoint);
ALTER TABLE ONLY public.boot_credentials
    ADD CONSTRAINT boot_credentials_pkey PRIMARY KEY (hardware_id);
ALTER TABLE ONLY public.boot_timeline
    ADD CONSTRAINT boot_timeline_pkey PRIMARY KEY (mac, id);
ALTER TABLE ONLY public.claims
    ADD CONSTRAINT claims_name_key UNIQUE (name);
ALTER TABLE ONLY public.claims
    ADD CONSTRAINT claims_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.default_parameters
    ADD CONSTRAINT default_parameters_pkey PRIMARY KEY (name);
ALTER TABLE ONLY public.events
    ADD CONSTRAINT events_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.hardware_identifiers
    ADD CONSTRAINT hardware_identifiers_pkey PRIMARY KEY (value);
ALTER TABLE ONLY public.hardware
    ADD CONSTRAINT hardware_name_key UNIQUE (name);
ALTER TABLE ONLY public.hardware
    ADD CONSTRAINT hardware_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.idempotency_keys
    ADD CONSTRAINT idempotency_keys_pkey PRIMARY KEY (key);
ALTER TABLE ONLY public.image_blobs
    ADD CONSTRAINT image_blobs_pkey PRIMARY KEY (digest, content_id);
ALTER TABLE ONLY public.image_contents
    ADD CONSTRAINT image_contents_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.image_uses
    ADD CONSTRAINT image_uses_pkey PRIMARY KEY (workflow_id, image_id);
ALTER TABLE ONLY public.images
    ADD CONSTRAINT images_name_key UNIQUE (name);
ALTER TABLE ONLY public.images
    ADD CONSTRAINT images_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.inserted_media
    ADD CONSTRAINT inserted_media_pkey PRIMARY KEY (hardware_id);
ALTER TABLE ONLY public.knex_migrations_lock
    ADD CONSTRAINT knex_migrations_lock_pkey PRIMARY KEY (index);
ALTER TABLE ONLY public.knex_migrations
    ADD CONSTRAINT knex_migrations_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.leases
    ADD CONSTRAINT leases_pkey PRIMARY KEY (network_id, address);
ALTER TABLE ONLY public.network_reports
    ADD CONSTRAINT network_reports_pkey PRIMARY KEY (network_id, server_id);
ALTER TABLE ONLY public.networks
    ADD CONSTRAINT networks_name_key UNIQUE (name);
ALTER TABLE ONLY public.networks
    ADD CONSTRAINT networks_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.placement_groups
    ADD CONSTRAINT placement_groups_name_key UNIQUE (name);
ALTER TABLE ONLY public.placement_groups
    ADD CONSTRAINT placement_groups_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.power
    ADD CONSTRAINT power_pkey PRIMARY KEY (hardware_id);
ALTER TABLE ONLY public.power_requests
    ADD CONSTRAINT power_requests_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.power_reviews
    ADD CONSTRAINT power_reviews_pkey PRIMARY KEY (hardware_id);
ALTER TABLE ONLY public.record_columns
    ADD CONSTRAINT record_columns_name_key UNIQUE (name);
ALTER TABLE ONLY public.record_columns
    ADD CONSTRAINT record_columns_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.rollouts
    ADD CONSTRAINT rollouts_name_key UNIQUE (name);
ALTER TABLE ONLY public.rollouts
    ADD CONSTRAINT rollouts_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.secrets
    ADD CONSTRAINT secrets_name_key UNIQUE (name);
ALTER TABLE ONLY public.secrets
    ADD CONSTRAINT secrets_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.servers
    ADD CONSTRAINT servers_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.settings
    ADD CONSTRAINT settings_pkey PRIMARY KEY (name);
ALTER TABLE ONLY public.template_revisions
    ADD CONSTRAINT template_revisions_pkey PRIMARY KEY (template_id, revision);
ALTER TABLE ONLY public.templates
    ADD CONSTRAINT templates_name_key UNIQUE (name);
ALTER TABLE ONLY public.templates
    ADD CONSTRAINT templates_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.tinkerbell_bmc_parts
    ADD CONSTRAINT tinkerbell_bmc_parts_pkey PRIMARY KEY (kind, name, namespace);
ALTER TABLE ONLY public.tokens
    ADD CONSTRAINT tokens_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.tokens
    ADD CONSTRAINT tokens_sha256_key UNIQUE (sha256);
ALTER TABLE ONLY public.workflows
    ADD CONSTRAINT workflows_name_key UNIQUE (name);
ALTER TABLE ONLY public.workflows
    ADD CONSTRAINT workflows_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.workflows
    ADD CONSTRAINT workflows_seq_key UNIQUE (seq);
CREATE UNIQUE INDEX agent_keys_expr_idx ON public.agent_keys USING btree ((true));
CREATE INDEX assignments_workflow_id_idx ON public.assignments USING btree (workflow_id);
CREATE INDEX attempt_output_at_idx ON public.attempt_output USING btree (at);
CREATE INDEX audit_actor_id_idx ON public.audit USING btree (actor, id);
CREATE INDEX audit_records_idx ON public.audit USING gin (records jsonb_path_ops);
CREATE INDEX boot_timeline_id_idx ON public.boot_timeline USING btree (id) WHERE (NOT known);
CREATE INDEX claims_labels_idx ON public.claims USING gin (labels);
CREATE INDEX claims_placement_group_id_idx ON public.claims USING btree (placement_group_id);
CREATE INDEX claims_state_idx ON public.claims USING btree (state);
CREATE INDEX events_record_id_id_idx ON public.events USING btree (record_id, id);
CREATE INDEX hardware_bmc_idx ON public.hardware USING btree (bmc) WHERE (bmc IS NOT NULL);
CREATE INDEX hardware_claim_id_idx ON public.hardware USING btree (claim_id) WHERE (claim_id IS NOT NULL);
CREATE INDEX hardware_expr_idx ON public.hardware USING btree (((spec #>> '{tinkerbell,spec,agentID}'::text[]))) WHERE ((spec #>> '{tinkerbell,spec,agentID}'::text[]) IS NOT NULL);
CREATE INDEX hardware_id_idx ON public.hardware USING btree (id) WHERE (wanted_power IS NOT NULL);
CREATE INDEX hardware_identifiers_hardware_id_idx ON public.hardware_identifiers USING btree (hardware_id);
CREATE INDEX hardware_labels_idx ON public.hardware USING gin (labels);
CREATE INDEX hardware_phase_idx ON public.hardware USING btree (phase);
CREATE INDEX image_blobs_content_id_idx ON public.image_blobs USING btree (content_id);
CREATE INDEX image_uses_content_id_idx ON public.image_uses USING btree (content_id);
CREATE INDEX image_uses_image_id_idx ON public.image_uses USING btree (image_id);
CREATE INDEX images_labels_idx ON public.images USING gin (labels);
CREATE INDEX leases_mac_network_id_idx ON public.leases USING btree (mac, network_id) WHERE (mac IS NOT NULL);
CREATE INDEX leases_network_id_expires_at_address_idx ON public.leases USING btree (network_id, expires_at, address) WHERE pooled;
CREATE INDEX networks_labels_idx ON public.networks USING gin (labels);
CREATE INDEX placement_groups_labels_idx ON public.placement_groups USING gin (labels);
CREATE INDEX power_requests_due_at_idx ON public.power_requests USING btree (due_at) WHERE (state = 'pending'::text);
CREATE INDEX power_requests_hardware_id_idx ON public.power_requests USING btree (hardware_id) WHERE holds;
CREATE INDEX power_requests_hardware_id_seq_idx ON public.power_requests USING btree (hardware_id, seq);
CREATE INDEX record_columns_labels_idx ON public.record_columns USING gin (labels);
CREATE INDEX rollouts_labels_idx ON public.rollouts USING gin (labels);
CREATE INDEX secrets_labels_idx ON public.secrets USING gin (labels);
CREATE INDEX templates_labels_idx ON public.templates USING gin (labels);
CREATE UNIQUE INDEX tokens_name_idx ON public.tokens USING btree (name) WHERE ((type = 'token'::text) AND (revoked_at IS NULL));
CREATE INDEX workflows_hardware_ids_idx ON public.workflows USING gin (hardware_ids);
CREATE INDEX workflows_labels_idx ON public.workflows USING gin (labels);
CREATE INDEX workflows_state_seq_idx ON public.workflows USING btree (state, seq);
CREATE INDEX workflows_template_id_seq_idx ON public.workflows USING btree (template_id, seq);
ALTER TABLE ONLY public.agents
    ADD CONSTRAINT agents_hardware_id_fkey FOREIGN KEY (hardware_id) REFERENCES public.hardware(id) ON DELETE CASCADE;
ALTER TABLE ONLY public.assignments
    ADD CONSTRAINT assignments_hardware_id_fkey FOREIGN KEY (hardware_id) REFERENCES public.hardware(id);
ALTER TABLE ONLY public.assignments
    ADD CONSTRAINT assignments_workflow_id_fkey FOREIGN KEY (workflow_id) REFERENCES public.workflows(id);
ALTER TABLE ONLY public.attempt_output
    ADD CONSTRAINT attempt_output_workflow_id_fkey FOREIGN KEY (workflow_id) REFERENCES public.workflows(id) ON DELETE CASCADE;
ALTER TABLE ONLY public.boot_credentials
    ADD CONSTRAINT boot_credentials_hardware_id_fkey FOREIGN KEY (hardware_id) REFERENCES public.hardware(id) ON DELETE CASCADE;
ALTER TABLE ONLY public.hardware_identifiers
    ADD CONSTRAINT hardware_identifiers_hardware_id_fkey FOREIGN KEY (hardware_id) REFERENCES public.hardware(id) ON DELETE CASCADE;
ALTER TABLE ONLY public.image_blobs
    ADD CONSTRAINT image_blobs_content_id_fkey FOREIGN KEY (content_id) REFERENCES public.image_contents(id) ON DELETE CASCADE;
ALTER TABLE ONLY public.image_uses
    ADD CONSTRAINT image_uses_content_id_fkey FOREIGN KEY (content_id) REFERENCES public.image_contents(id) ON DELETE CASCADE;
ALTER TABLE ONLY public.image_uses
    ADD CONSTRAINT image_uses_image_id_fkey FOREIGN KEY (image_id) REFERENCES public.images(id) ON DELETE CASCADE;
ALTER TABLE ONLY public.image_uses
    ADD CONSTRAINT image_uses_workflow_id_fkey FOREIGN KEY (workflow_id) REFERENCES public.workflows(id) ON DELETE CASCADE;
ALTER TABLE ONLY public.images
    ADD CONSTRAINT images_content_id_fkey FOREIGN KEY (content_id) REFERENCES public.image_contents(id);
ALTER TABLE ONLY public.images
    ADD CONSTRAINT images_import_id_fkey FOREIGN KEY (import_id) REFERENCES public.image_contents(id) ON DELETE SET NULL;
ALTER TABLE ONLY public.inserted_media
    ADD CONSTRAINT inserted_media_hardware_id_fkey FOREIGN KEY (hardware_id) REFERENCES public.hardware(id) ON DELETE CASCADE;
ALTER TABLE ONLY public.leases
    ADD CONSTRAINT leases_network_id_fkey FOREIGN KEY (network_id) REFERENCES public.networks(id) ON DELETE CASCADE;
ALTER TABLE ONLY public.network_reports
    ADD CONSTRAINT network_reports_network_id_fkey FOREIGN KEY (network_id) REFERENCES public.networks(id) ON DELETE CASCADE;
ALTER TABLE ONLY public.power
    ADD CONSTRAINT power_hardware_id_fkey FOREIGN KEY (hardware_id) REFERENCES public.hardware(id) ON DELETE CASCADE;
ALTER TABLE ONLY public.power_requests
    ADD CONSTRAINT power_requests_hardware_id_fkey FOREIGN KEY (hardware_id) REFERENCES public.hardware(id) ON DELETE CASCADE;
ALTER TABLE ONLY public.power_reviews
    ADD CONSTRAINT power_reviews_hardware_id_fkey FOREIGN KEY (hardware_id) REFERENCES public.hardware(id) ON DELETE CASCADE;
ALTER TABLE ONLY public.tokens
    ADD CONSTRAINT tokens_parent_id_fkey FOREIGN KEY (parent_id) REFERENCES public.tokens(id) ON DELETE CASCADE;
ALTER TABLE ONLY public.workflows
    ADD CONSTRAINT workflows_template_id_template_revision_fkey FOREIGN KEY (template_id, template_revision) REFERENCES public.template_revisions(template_id, revision);
