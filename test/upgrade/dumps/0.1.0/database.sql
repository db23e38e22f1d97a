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
COPY public.agents (hardware_id, boot_id, past_boot_ids, version, server_id, stream_id, since) FROM stdin;
8ca9b9bf-6b2d-48d2-bbd1-4cab8b68020b	431e9885-1b18-42b8-bba0-91976094defb	{}	0.1.0	\N	\N	2026-12-25 10:10:58.394205+00
\.
COPY public.assignments (hardware_id, workflow_id, boots_agent, wanted, expects_agent, attempt_id, progress, probe, due_at, power) FROM stdin;
fe15e4b4-98ce-4a0a-a7b4-220b88d4593c	efe6fe24-043e-4727-b06f-aa65b07ddb24	t	t	f	\N	\N	\N	2026-12-25 12:10:53.577+00	\N
13138528-2932-4992-98d3-240188856b5d	13e32cc1-6b67-4851-b76d-ac242e511d5f	t	t	f	\N	\N	\N	2026-12-25 12:10:54.362+00	\N
\.
COPY public.attempt_output (workflow_id, attempt_id, start, data, at) FROM stdin;
801c4c1d-b0b4-4bc5-8c14-141ce6af93d8	801c4c1d-b0b4-4bc5-8c14-141ce6af93d8.792b33922a7d	0	\\x636865636b65640a	2026-12-25 10:10:55.848045+00
\.
COPY public.audit (id, at, actor, role, address, request_id, method, path, status, options, records) FROM stdin;
1	2026-12-25 10:10:52.681898+00	admin-9be2a4f1	admin	127.0.0.1	92c63031-1830-4a34-87a0-42197d10a8e1	POST	/api/v1/images/os/upload	200	{}	[{"kind": "Image", "name": "os"}]
2	2026-12-25 10:10:53.102175+00	admin-9be2a4f1	admin	127.0.0.1	d0a106f8-57e4-47e7-9108-b42dcacb0d07	POST	/api/v1/apply	200	{}	[{"kind": "Secret", "name": "site", "result": "created"}, {"kind": "Network", "name": "lan", "result": "created"}, {"kind": "Hardware", "name": "done", "result": "created"}, {"kind": "Hardware", "name": "waiting", "result": "created"}, {"kind": "Hardware", "name": "pooled", "result": "created"}, {"kind": "Hardware", "name": "rolled", "result": "created"}, {"kind": "Hardware", "name": "managed", "result": "created"}, {"kind": "Template", "name": "check", "result": "created"}, {"kind": "Workflow", "name": "done", "result": "created"}, {"kind": "Workflow", "name": "waiting", "result": "created"}, {"kind": "PlacementGroup", "name": "spread", "result": "created"}]
3	2026-12-25 10:10:53.760661+00	admin-9be2a4f1	admin	127.0.0.1	742fd864-ab52-46e9-9f33-61b4a75a1094	POST	/api/v1/hardware/pooled/accept	200	{"wipe":false}	[{"kind": "Hardware", "name": "pooled"}]
4	2026-12-25 10:10:54.0346+00	admin-9be2a4f1	admin	127.0.0.1	51c8d576-bd78-4d72-baff-a1f165272885	POST	/api/v1/apply	200	{}	[{"kind": "Claim", "name": "one", "result": "created"}, {"kind": "Rollout", "name": "rack", "result": "created"}]
5	2026-12-25 10:10:54.416119+00	admin-9be2a4f1	admin	127.0.0.1	1f1439ac-6a8d-4855-a367-bb3fedfaa404	POST	/api/v1/tokens	201	{"role":"viewer","expires":"never"}	[{"kind": "Token", "name": "alice"}]
6	2026-12-25 10:10:54.48594+00	admin-9be2a4f1	admin	127.0.0.1	c0e0eff0-53d1-41f5-b0db-9930c9368742	POST	/api/v1/hardware/done/agent-env	200	{}	[{"kind": "Hardware", "name": "done"}]
\.
COPY public.bmcs (endpoint, holder, held_until, refusals) FROM stdin;
\.
COPY public.boot_credentials (hardware_id, issued_at, holder) FROM stdin;
\.
COPY public.boot_timeline (id, mac, known, at, stage, outcome, message, network, relay) FROM stdin;
\.
COPY public.claims (id, name, labels, revision, spec, status, secrets, created_at, updated_at) FROM stdin;
388e7391-7db8-421b-b3e6-d6879724d61b	one	{}	1	{"count":1,"selector":{"rack":"pooled"},"placementGroup":"spread"}	{"state": "bound", "members": [{"index": 0, "state": "bound", "hardware": "pooled", "hardwareId": "177a2905-5e9d-47c9-a61d-f54c8149e371", "providerId": "ingot://177a2905-5e9d-47c9-a61d-f54c8149e371"}], "message": "has its 1 machine", "placementGroup": {"id": "8d2748ef-8b34-4abd-a8ea-50d3d7c3600a", "name": "spread"}}	{}	2026-12-25 10:10:54.048113+00	2026-12-25 10:10:54.048113+00
\.
COPY public.default_parameters (name, value) FROM stdin;
\.
COPY public.events (id, at, kind, record_id, name, type, message) FROM stdin;
1	2026-12-25 10:10:50.572841+00	Template	b5703c4c-ddec-420e-9f03-a1733760320f	hello	created	created
2	2026-12-25 10:10:50.607892+00	Template	14a981f5-8676-4864-b0b7-1369c86c788d	linux-user-data	created	created
3	2026-12-25 10:10:50.641084+00	Template	6d026aaf-8503-4509-b5ae-ab1de2d9fa57	linux	created	created
4	2026-12-25 10:10:50.652389+00	Template	db60da9b-1b74-4353-a974-36dc6a87320a	retire	created	created
5	2026-12-25 10:10:50.663993+00	Template	7789efb0-9ee7-4d30-9a4b-fc161ec39aad	wipe	created	created
6	2026-12-25 10:10:52.744965+00	Image	cafda838-0ced-4c5d-9531-d44d7bf9c113	os	imported	imported sha256:e35f60cdb04ae834629f908bf7c3817791155dba12f3dbc522731cb34535449d
7	2026-12-25 10:10:53.134155+00	Secret	4e385fc5-a98a-4f1c-964b-9e40c6533aab	site	created	created
8	2026-12-25 10:10:53.134155+00	Network	2f7c49d8-9789-4d89-83e3-84e99a432fbf	lan	created	created
9	2026-12-25 10:10:53.134155+00	Hardware	8ca9b9bf-6b2d-48d2-bbd1-4cab8b68020b	done	created	created
10	2026-12-25 10:10:53.134155+00	Hardware	fe15e4b4-98ce-4a0a-a7b4-220b88d4593c	waiting	created	created
11	2026-12-25 10:10:53.134155+00	Hardware	177a2905-5e9d-47c9-a61d-f54c8149e371	pooled	created	created
12	2026-12-25 10:10:53.134155+00	Hardware	13138528-2932-4992-98d3-240188856b5d	rolled	created	created
13	2026-12-25 10:10:53.134155+00	Hardware	590d30bd-5698-4d2f-b40c-03e692b1073f	managed	created	created
14	2026-12-25 10:10:53.134155+00	Template	31eb4032-8b39-4f8b-8fdb-eb9935db1005	check	created	created
15	2026-12-25 10:10:53.134155+00	Workflow	801c4c1d-b0b4-4bc5-8c14-141ce6af93d8	done	created	created
16	2026-12-25 10:10:53.134155+00	Workflow	efe6fe24-043e-4727-b06f-aa65b07ddb24	waiting	created	created
17	2026-12-25 10:10:53.134155+00	PlacementGroup	8d2748ef-8b34-4abd-a8ea-50d3d7c3600a	spread	created	created
18	2026-12-25 10:10:53.77112+00	Hardware	177a2905-5e9d-47c9-a61d-f54c8149e371	pooled	accepted	accepted, with its disks as they are
19	2026-12-25 10:10:54.048113+00	Claim	388e7391-7db8-421b-b3e6-d6879724d61b	one	created	created
20	2026-12-25 10:10:54.048113+00	Hardware	177a2905-5e9d-47c9-a61d-f54c8149e371	pooled	claimed	claimed by one
21	2026-12-25 10:10:54.048113+00	Claim	388e7391-7db8-421b-b3e6-d6879724d61b	one	bound	has its 1 machine
22	2026-12-25 10:10:54.048113+00	Rollout	e48e20dc-e71e-419d-a383-6b20e8b5ef86	rack	created	created
23	2026-12-25 10:10:54.048113+00	Workflow	13e32cc1-6b67-4851-b76d-ac242e511d5f	rack-rolled-9d4adc23	created	created
24	2026-12-25 10:10:55.551624+00	Hardware	8ca9b9bf-6b2d-48d2-bbd1-4cab8b68020b	done	agent-started	agent 0.1.0 connected
25	2026-12-25 10:10:55.58509+00	Workflow	801c4c1d-b0b4-4bc5-8c14-141ce6af93d8	done	started	started
26	2026-12-25 10:10:55.58509+00	Workflow	801c4c1d-b0b4-4bc5-8c14-141ce6af93d8	done	action-started	"check" on done started
27	2026-12-25 10:10:55.888356+00	Workflow	801c4c1d-b0b4-4bc5-8c14-141ce6af93d8	done	action-succeeded	"check" on done succeeded in 162ms
28	2026-12-25 10:10:55.888356+00	Workflow	801c4c1d-b0b4-4bc5-8c14-141ce6af93d8	done	success	every action succeeded
\.
COPY public.hardware (id, name, labels, revision, spec, status, secrets, created_at, updated_at) FROM stdin;
fe15e4b4-98ce-4a0a-a7b4-220b88d4593c	waiting	{"rack": "waiting"}	1	{"arch":"x86_64","interfaces":[{"mac":"52:54:00:00:00:02"}]}	{}	{}	2026-12-25 10:10:53.134155+00	2026-12-25 10:10:53.134155+00
13138528-2932-4992-98d3-240188856b5d	rolled	{"rack": "rolled"}	1	{"arch":"x86_64","interfaces":[{"mac":"52:54:00:00:00:04"}]}	{}	{}	2026-12-25 10:10:53.134155+00	2026-12-25 10:10:53.134155+00
590d30bd-5698-4d2f-b40c-03e692b1073f	managed	{}	1	{"arch":"x86_64","interfaces":[{"mac":"52:54:00:00:00:05"}],"bmc":{"address":"ipmi://127.0.0.1:9","username":"admin","password":"********"}}	{}	{"bmcPassword":"sealed:054a025c803c:ez2LV37maaLezAOTr8K/kQeb+agqKRmXME3Pdd0o6UVlBLZ2Zw=="}	2026-12-25 10:10:53.134155+00	2026-12-25 10:10:53.134155+00
177a2905-5e9d-47c9-a61d-f54c8149e371	pooled	{"rack": "pooled"}	1	{"arch":"x86_64","interfaces":[{"mac":"52:54:00:00:00:03"}]}	{"claim": {"id": "388e7391-7db8-421b-b3e6-d6879724d61b", "name": "one"}, "standing": "accepted"}	{}	2026-12-25 10:10:53.134155+00	2026-12-25 10:10:54.048113+00
8ca9b9bf-6b2d-48d2-bbd1-4cab8b68020b	done	{"rack": "done"}	1	{"arch":"x86_64","interfaces":[{"mac":"52:54:00:00:00:01"}]}	{}	{}	2026-12-25 10:10:53.134155+00	2026-12-25 10:10:55.551624+00
\.
COPY public.hardware_identifiers (value, type, hardware_id) FROM stdin;
52:54:00:00:00:01	mac	8ca9b9bf-6b2d-48d2-bbd1-4cab8b68020b
52:54:00:00:00:02	mac	fe15e4b4-98ce-4a0a-a7b4-220b88d4593c
52:54:00:00:00:03	mac	177a2905-5e9d-47c9-a61d-f54c8149e371
52:54:00:00:00:04	mac	13138528-2932-4992-98d3-240188856b5d
52:54:00:00:00:05	mac	590d30bd-5698-4d2f-b40c-03e692b1073f
\.
COPY public.idempotency_keys (key, fingerprint, response, created_at) FROM stdin;
\.
COPY public.image_blobs (content_id, digest, data) FROM stdin;
a3038a73-e272-483c-bf5b-07cf297bb97b	sha256:04f5eadab49fd15625e05f7677748665289d0e778c388765ead0e954d40901d3	\\x28b52ffda0000010007c0000200055aa000200fcfd201f7d54770502001000020010000200100002001000020010000200100002001000010000
a3038a73-e272-483c-bf5b-07cf297bb97b	sha256:54395a0015d06660f8288667d1aa4610439a2376b8019a5e6adae21b99248a0f	\\x7b2276657273696f6e223a312c2273697a65223a313034383537362c22646967657374223a227368613235363a65333566363063646230346165383334363239663930386266376333383137373931313535646261313266336462633532323733316362333435333534343964222c226368756e6b73223a5b7b22646967657374223a227368613235363a30346635656164616234396664313536323565303566373637373734383636353238396430653737386333383837363565616430653935346434303930316433222c226c656e677468223a35382c22657874656e7473223a5b5b302c313034383537365d5d7d5d7d
\.
COPY public.image_contents (id, lease_until, source, summary) FROM stdin;
a3038a73-e272-483c-bf5b-07cf297bb97b	\N	sha256:935b2850ca7b1cb49a5d0bb5f46fcf3f8df69c975f89dc4f6f0af63c53af8bbe	{"digest":"sha256:e35f60cdb04ae834629f908bf7c3817791155dba12f3dbc522731cb34535449d","index":"sha256:54395a0015d06660f8288667d1aa4610439a2376b8019a5e6adae21b99248a0f","size":1048576,"dataBytes":1048576,"storedBytes":58,"importedAt":"2026-12-25T10:10:52.744Z"}
\.
COPY public.image_uses (workflow_id, image_id, content_id) FROM stdin;
\.
COPY public.images (id, name, labels, revision, spec, status, secrets, created_at, updated_at, content_id, import_id) FROM stdin;
cafda838-0ced-4c5d-9531-d44d7bf9c113	os	{}	1	{"file":"os.raw"}	{"state": "ready"}	{}	2026-12-25 10:10:52.744965+00	2026-12-25 10:10:52.744965+00	a3038a73-e272-483c-bf5b-07cf297bb97b	\N
\.
COPY public.knex_migrations (id, name, batch, migration_time) FROM stdin;
1	001_records.sql	1	2026-12-25 10:10:49.84+00
2	002_workflows.sql	1	2026-12-25 10:10:49.873+00
3	003_networks.sql	1	2026-12-25 10:10:49.908+00
4	004_images.sql	1	2026-12-25 10:10:49.935+00
5	005_lifecycle.sql	1	2026-12-25 10:10:50.06+00
6	006_tinkerbell.sql	1	2026-12-25 10:10:50.101+00
7	007_fleet.sql	1	2026-12-25 10:10:50.156+00
8	008_production.sql	1	2026-12-25 10:10:50.398+00
\.
COPY public.knex_migrations_lock (index, is_locked) FROM stdin;
1	0
\.
COPY public.leases (network_id, address, pooled, state, mac, hardware_id, reserved, expires_at) FROM stdin;
\.
COPY public.network_reports (network_id, server_id, host, address, problem, at) FROM stdin;
\.
COPY public.networks (id, name, labels, revision, spec, status, secrets, created_at, updated_at) FROM stdin;
2f7c49d8-9789-4d89-83e3-84e99a432fbf	lan	{}	1	{"cidr":"192.0.2.0/24","interface":"absent0","dhcp":{"mode":"external"}}	{}	{}	2026-12-25 10:10:53.134155+00	2026-12-25 10:10:53.134155+00
\.
COPY public.placement_groups (id, name, labels, revision, spec, status, secrets, created_at, updated_at) FROM stdin;
8d2748ef-8b34-4abd-a8ea-50d3d7c3600a	spread	{}	1	{"policy":"anti-affinity","topologyKey":"rack"}	{}	{}	2026-12-25 10:10:53.134155+00	2026-12-25 10:10:53.134155+00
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
e48e20dc-e71e-419d-a383-6b20e8b5ef86	rack	{}	1	{"selector":{"rack":"rolled"},"template":"check","maxParallel":1,"maxFailures":1}	{"state": "running", "counts": {"failed": 0, "running": 1, "skipped": 0, "success": 0, "waiting": 0, "cancelled": 0}, "message": "0 of 1 succeeded, 1 running", "targets": [{"state": "running", "message": "waiting for rolled to netboot: power it on, or restart it", "hardware": "rolled", "workflow": "rack-rolled-9d4adc23", "hardwareId": "13138528-2932-4992-98d3-240188856b5d", "workflowId": "13e32cc1-6b67-4851-b76d-ac242e511d5f"}], "listedAt": "2026-12-25T10:10:54.209Z", "template": {"id": "31eb4032-8b39-4f8b-8fdb-eb9935db1005", "name": "check", "revision": 1}}	{}	2026-12-25 10:10:54.048113+00	2026-12-25 10:10:54.409542+00
\.
COPY public.secrets (id, name, labels, revision, spec, status, secrets, created_at, updated_at) FROM stdin;
4e385fc5-a98a-4f1c-964b-9e40c6533aab	site	{}	1	{"data":{"word":"********"}}	{}	{"data.word":"sealed:054a025c803c:pvmQyJEw3tNUIkndM//hItnCjMCIuhSTAl5kNLfdssFNZDON"}	2026-12-25 10:10:53.134155+00	2026-12-25 10:10:53.134155+00
\.
COPY public.servers (id, whereabouts, seen_at) FROM stdin;
\.
COPY public.settings (name, value) FROM stdin;
shipped-template/hello	true
shipped-template/linux-user-data	true
shipped-template/linux	true
shipped-template/retire	true
shipped-template/wipe	true
continuity	{"epochs":["ad16eb22-7822-46ef-9b77-6ac3c628991d"],"count":2,"place":"7723182029138666242/5/16432"}
encryption-key	{"file": "/var/lib/ingot/encryption.key", "host": "dump", "current": "054a025c803c"}
\.
COPY public.template_revisions (template_id, revision, spec, origin, created_at) FROM stdin;
b5703c4c-ddec-420e-9f03-a1733760320f	1	{"description":"Boots the agent, which reports the machine's disks and ports, and changes nothing.","timeout":"2h","startTimeout":"2h","tasks":[{"name":"hello","actions":[{"name":"check in","uses":"noop"}]}]}	{"file":"templates/hello.yaml","lines":{"":1,"apiVersion":1,"kind":2,"metadata":3,"metadata.name":4,"spec":5,"spec.description":6,"spec.tasks":7,"spec.tasks[0]":8,"spec.tasks[0].name":8,"spec.tasks[0].actions":9,"spec.tasks[0].actions[0]":10,"spec.tasks[0].actions[0].name":10,"spec.tasks[0].actions[0].uses":10}}	2026-12-25 10:10:50.572841+00
14a981f5-8676-4864-b0b7-1369c86c788d	1	{"description":"Installs any Linux image that has cloud-init, with user-data of your own.","parameters":{"image":{"type":"string","required":true,"description":"The URL of a disk image, or a name in the image library."},"checksum":{"type":"string","description":"sha256:HEX of the file at that URL, or the URL of a checksum list."},"userData":{"type":"string","required":true,"description":"Reaches cloud-init byte for byte, Jinja included."}},"timeout":"1h30m","startTimeout":"2h","tasks":[{"name":"install","actions":[{"name":"write","uses":"write-image","with":{"image":"{{params.image}}","checksum":"{{params.checksum}}"}},{"name":"seed","uses":"cloud-init"},{"name":"boot entry","uses":"boot-entry"},{"name":"restart","uses":"reboot"},{"name":"first boot","uses":"await-boot"}]}],"cloudInit":{"userData":"{{params.userData}}"}}	{"file":"templates/linux-user-data.yaml","lines":{"":1,"apiVersion":1,"kind":2,"metadata":3,"metadata.name":4,"spec":5,"spec.description":6,"spec.parameters":7,"spec.parameters.image":8,"spec.parameters.image.required":9,"spec.parameters.image.description":10,"spec.parameters.checksum":11,"spec.parameters.checksum.description":12,"spec.parameters.userData":13,"spec.parameters.userData.required":14,"spec.parameters.userData.description":15,"spec.timeout":16,"spec.tasks":17,"spec.tasks[0]":18,"spec.tasks[0].name":18,"spec.tasks[0].actions":19,"spec.tasks[0].actions[0]":20,"spec.tasks[0].actions[0].name":20,"spec.tasks[0].actions[0].uses":21,"spec.tasks[0].actions[0].with":22,"spec.tasks[0].actions[0].with.image":23,"spec.tasks[0].actions[0].with.checksum":24,"spec.tasks[0].actions[1]":25,"spec.tasks[0].actions[1].name":25,"spec.tasks[0].actions[1].uses":25,"spec.tasks[0].actions[2]":26,"spec.tasks[0].actions[2].name":26,"spec.tasks[0].actions[2].uses":26,"spec.tasks[0].actions[3]":27,"spec.tasks[0].actions[3].name":27,"spec.tasks[0].actions[3].uses":27,"spec.tasks[0].actions[4]":28,"spec.tasks[0].actions[4].name":28,"spec.tasks[0].actions[4].uses":28,"spec.cloudInit":29,"spec.cloudInit.userData":30}}	2026-12-25 10:10:50.607892+00
6d026aaf-8503-4509-b5ae-ab1de2d9fa57	1	{"description":"Installs any Linux image that has cloud-init, with your SSH keys for its default user.","parameters":{"image":{"type":"string","required":true,"description":"The URL of a disk image, or a name in the image library."},"checksum":{"type":"string","description":"sha256:HEX of the file at that URL, or the URL of a checksum list."},"sshKeys":{"type":"list","required":true,"description":"Public keys, one on each line."}},"timeout":"1h30m","startTimeout":"2h","tasks":[{"name":"install","actions":[{"name":"write","uses":"write-image","with":{"image":"{{params.image}}","checksum":"{{params.checksum}}"}},{"name":"seed","uses":"cloud-init"},{"name":"boot entry","uses":"boot-entry"},{"name":"restart","uses":"reboot"},{"name":"first boot","uses":"await-boot"}]}],"cloudInit":{"userData":{"hostname":"{{hardware.hostname}}","ssh_authorized_keys":"{{params.sshKeys}}"}}}	{"file":"templates/linux.yaml","lines":{"":1,"apiVersion":1,"kind":2,"metadata":3,"metadata.name":4,"spec":5,"spec.description":6,"spec.parameters":7,"spec.parameters.image":8,"spec.parameters.image.required":9,"spec.parameters.image.description":10,"spec.parameters.checksum":11,"spec.parameters.checksum.description":12,"spec.parameters.sshKeys":13,"spec.parameters.sshKeys.type":14,"spec.parameters.sshKeys.required":15,"spec.parameters.sshKeys.description":16,"spec.timeout":17,"spec.tasks":18,"spec.tasks[0]":19,"spec.tasks[0].name":19,"spec.tasks[0].actions":20,"spec.tasks[0].actions[0]":21,"spec.tasks[0].actions[0].name":21,"spec.tasks[0].actions[0].uses":22,"spec.tasks[0].actions[0].with":23,"spec.tasks[0].actions[0].with.image":24,"spec.tasks[0].actions[0].with.checksum":25,"spec.tasks[0].actions[1]":26,"spec.tasks[0].actions[1].name":26,"spec.tasks[0].actions[1].uses":26,"spec.tasks[0].actions[2]":27,"spec.tasks[0].actions[2].name":27,"spec.tasks[0].actions[2].uses":27,"spec.tasks[0].actions[3]":28,"spec.tasks[0].actions[3].name":28,"spec.tasks[0].actions[3].uses":28,"spec.tasks[0].actions[4]":29,"spec.tasks[0].actions[4].name":29,"spec.tasks[0].actions[4].uses":29,"spec.cloudInit":30,"spec.cloudInit.userData":31,"spec.cloudInit.userData.hostname":32,"spec.cloudInit.userData.ssh_authorized_keys":33}}	2026-12-25 10:10:50.641084+00
db60da9b-1b74-4353-a974-36dc6a87320a	1	{"description":"Erases all data on every fixed disk and switches the machine off. The reconciler runs it on retire.","timeout":"49h","startTimeout":"7d","tasks":[{"name":"retire","actions":[{"name":"erase","uses":"wipe","with":{"all":true,"method":"secure","fallback":"zero"}},{"name":"switch off","uses":"power-off"}]}]}	{"file":"templates/retire.yaml","lines":{"":1,"apiVersion":1,"kind":2,"metadata":3,"metadata.name":4,"spec":5,"spec.description":6,"spec.startTimeout":7,"spec.timeout":8,"spec.tasks":9,"spec.tasks[0]":10,"spec.tasks[0].name":10,"spec.tasks[0].actions":11,"spec.tasks[0].actions[0]":12,"spec.tasks[0].actions[0].name":12,"spec.tasks[0].actions[0].uses":12,"spec.tasks[0].actions[0].with":12,"spec.tasks[0].actions[0].with.all":12,"spec.tasks[0].actions[0].with.method":12,"spec.tasks[0].actions[0].with.fallback":12,"spec.tasks[0].actions[1]":13,"spec.tasks[0].actions[1].name":13,"spec.tasks[0].actions[1].uses":13}}	2026-12-25 10:10:50.652389+00
7789efb0-9ee7-4d30-9a4b-fc161ec39aad	1	{"description":"Clears the partition tables and signatures of every fixed disk. The reconciler runs it on accept and release.","parameters":{"bmcUser":{"type":"string","default":"","description":"A user to create on the BMC. Set by accept --bmc-user."},"bmcPassword":{"type":"string","default":"","secret":true}},"timeout":"48h","startTimeout":"7d","tasks":[{"name":"wipe","actions":[{"name":"erase","uses":"wipe","with":{"all":true,"method":"quick"}},{"name":"create the BMC user","uses":"bmc-user","with":{"username":"{{params.bmcUser}}","password":"{{params.bmcPassword}}"},"if":"{{params.bmcUser}}"}]}]}	{"file":"templates/wipe.yaml","lines":{"":1,"apiVersion":1,"kind":2,"metadata":3,"metadata.name":4,"spec":5,"spec.description":6,"spec.parameters":7,"spec.parameters.bmcUser":8,"spec.parameters.bmcUser.default":8,"spec.parameters.bmcUser.description":8,"spec.parameters.bmcPassword":9,"spec.parameters.bmcPassword.default":9,"spec.parameters.bmcPassword.secret":9,"spec.startTimeout":11,"spec.timeout":12,"spec.tasks":13,"spec.tasks[0]":14,"spec.tasks[0].name":14,"spec.tasks[0].actions":15,"spec.tasks[0].actions[0]":16,"spec.tasks[0].actions[0].name":16,"spec.tasks[0].actions[0].uses":16,"spec.tasks[0].actions[0].with":16,"spec.tasks[0].actions[0].with.all":16,"spec.tasks[0].actions[0].with.method":16,"spec.tasks[0].actions[1]":17,"spec.tasks[0].actions[1].name":17,"spec.tasks[0].actions[1].uses":18,"spec.tasks[0].actions[1].if":19,"spec.tasks[0].actions[1].with":20,"spec.tasks[0].actions[1].with.username":20,"spec.tasks[0].actions[1].with.password":20}}	2026-12-25 10:10:50.663993+00
31eb4032-8b39-4f8b-8fdb-eb9935db1005	1	{"timeout":"2h","startTimeout":"2h","tasks":[{"name":"main","actions":[{"name":"check","uses":"run","with":{"script":"test {{secrets.site.word}} = \\"$(printf ses%s ame)\\" && echo checked"}}]}]}	{"lines":{"":1,"apiVersion":1,"kind":1,"metadata":1,"metadata.name":1,"spec":1,"spec.tasks":1,"spec.tasks[0]":1,"spec.tasks[0].name":1,"spec.tasks[0].actions":1,"spec.tasks[0].actions[0]":1,"spec.tasks[0].actions[0].name":1,"spec.tasks[0].actions[0].uses":1,"spec.tasks[0].actions[0].with":1,"spec.tasks[0].actions[0].with.script":1}}	2026-12-25 10:10:53.134155+00
\.
COPY public.templates (id, name, labels, revision, spec, status, secrets, created_at, updated_at) FROM stdin;
b5703c4c-ddec-420e-9f03-a1733760320f	hello	{}	1	{"description":"Boots the agent, which reports the machine's disks and ports, and changes nothing.","timeout":"2h","startTimeout":"2h","tasks":[{"name":"hello","actions":[{"name":"check in","uses":"noop"}]}]}	{}	{}	2026-12-25 10:10:50.572841+00	2026-12-25 10:10:50.572841+00
14a981f5-8676-4864-b0b7-1369c86c788d	linux-user-data	{}	1	{"description":"Installs any Linux image that has cloud-init, with user-data of your own.","parameters":{"image":{"type":"string","required":true,"description":"The URL of a disk image, or a name in the image library."},"checksum":{"type":"string","description":"sha256:HEX of the file at that URL, or the URL of a checksum list."},"userData":{"type":"string","required":true,"description":"Reaches cloud-init byte for byte, Jinja included."}},"timeout":"1h30m","startTimeout":"2h","tasks":[{"name":"install","actions":[{"name":"write","uses":"write-image","with":{"image":"{{params.image}}","checksum":"{{params.checksum}}"}},{"name":"seed","uses":"cloud-init"},{"name":"boot entry","uses":"boot-entry"},{"name":"restart","uses":"reboot"},{"name":"first boot","uses":"await-boot"}]}],"cloudInit":{"userData":"{{params.userData}}"}}	{}	{}	2026-12-25 10:10:50.607892+00	2026-12-25 10:10:50.607892+00
6d026aaf-8503-4509-b5ae-ab1de2d9fa57	linux	{}	1	{"description":"Installs any Linux image that has cloud-init, with your SSH keys for its default user.","parameters":{"image":{"type":"string","required":true,"description":"The URL of a disk image, or a name in the image library."},"checksum":{"type":"string","description":"sha256:HEX of the file at that URL, or the URL of a checksum list."},"sshKeys":{"type":"list","required":true,"description":"Public keys, one on each line."}},"timeout":"1h30m","startTimeout":"2h","tasks":[{"name":"install","actions":[{"name":"write","uses":"write-image","with":{"image":"{{params.image}}","checksum":"{{params.checksum}}"}},{"name":"seed","uses":"cloud-init"},{"name":"boot entry","uses":"boot-entry"},{"name":"restart","uses":"reboot"},{"name":"first boot","uses":"await-boot"}]}],"cloudInit":{"userData":{"hostname":"{{hardware.hostname}}","ssh_authorized_keys":"{{params.sshKeys}}"}}}	{}	{}	2026-12-25 10:10:50.641084+00	2026-12-25 10:10:50.641084+00
db60da9b-1b74-4353-a974-36dc6a87320a	retire	{}	1	{"description":"Erases all data on every fixed disk and switches the machine off. The reconciler runs it on retire.","timeout":"49h","startTimeout":"7d","tasks":[{"name":"retire","actions":[{"name":"erase","uses":"wipe","with":{"all":true,"method":"secure","fallback":"zero"}},{"name":"switch off","uses":"power-off"}]}]}	{}	{}	2026-12-25 10:10:50.652389+00	2026-12-25 10:10:50.652389+00
7789efb0-9ee7-4d30-9a4b-fc161ec39aad	wipe	{}	1	{"description":"Clears the partition tables and signatures of every fixed disk. The reconciler runs it on accept and release.","parameters":{"bmcUser":{"type":"string","default":"","description":"A user to create on the BMC. Set by accept --bmc-user."},"bmcPassword":{"type":"string","default":"","secret":true}},"timeout":"48h","startTimeout":"7d","tasks":[{"name":"wipe","actions":[{"name":"erase","uses":"wipe","with":{"all":true,"method":"quick"}},{"name":"create the BMC user","uses":"bmc-user","with":{"username":"{{params.bmcUser}}","password":"{{params.bmcPassword}}"},"if":"{{params.bmcUser}}"}]}]}	{}	{}	2026-12-25 10:10:50.663993+00	2026-12-25 10:10:50.663993+00
31eb4032-8b39-4f8b-8fdb-eb9935db1005	check	{}	1	{"timeout":"2h","startTimeout":"2h","tasks":[{"name":"main","actions":[{"name":"check","uses":"run","with":{"script":"test {{secrets.site.word}} = \\"$(printf ses%s ame)\\" && echo checked"}}]}]}	{}	{}	2026-12-25 10:10:53.134155+00	2026-12-25 10:10:53.134155+00
\.
COPY public.tinkerbell_bmc_parts (kind, name, namespace, data, secrets, updated_at) FROM stdin;
\.
COPY public.tokens (id, type, parent_id, name, role, sha256, created_by, created_at, expires_at, used_at, revoked_at) FROM stdin;
92405035-472d-4343-aec7-20d7dc745136	token	\N	admin-9be2a4f1	admin	\\x9be2a4f130a7184aa2ec7f7f86e9b33ed89ce89ea82a8b4d997725d111576fab	\N	2026-12-25 10:10:50.547608+00	\N	2026-12-25 10:10:52.679488+00	\N
5697a4fa-8198-406d-b9aa-6e10b691247b	token	\N	alice	viewer	\\xbdea7e04e0d473bc14b590689bcac83c993e43ab4eebb26a4b674b26a857f6c2	admin-9be2a4f1	2026-12-25 10:10:54.453334+00	\N	\N	\N
\.
COPY public.workflows (id, name, labels, revision, spec, status, secrets, created_at, updated_at, seq, state, template_id, template_revision, hardware_ids, plan) FROM stdin;
efe6fe24-043e-4727-b06f-aa65b07ddb24	waiting	{}	1	{"template":"check","hardware":"waiting"}	{"state":"pending","message":"waiting for waiting to netboot: power it on, or restart it","diskWritten":false,"template":{"id":"31eb4032-8b39-4f8b-8fdb-eb9935db1005","name":"check","revision":1},"workers":{"default":{"hardware":"waiting","hardwareId":"fe15e4b4-98ce-4a0a-a7b4-220b88d4593c","diskWritten":false}},"actions":[{"task":"main","name":"check","uses":"run","worker":"default","state":"pending","attempts":[]}],"startBy":"2026-12-25T12:10:53.577Z"}	{"params":"sealed:054a025c803c:MlyzYhO8VfPJUGBMcqck9qCd+KCWxLC4RsdP6O0PPaidhVoN46/XcWj9mTjgjUCHV2I=","reportTokens":{"default":"rcxf_xo3TKzPWtfweaS6qDBOWAYVy8ju"}}	2026-12-25 10:10:53.134155+00	2026-12-25 10:10:53.134155+00	2	pending	31eb4032-8b39-4f8b-8fdb-eb9935db1005	1	{fe15e4b4-98ce-4a0a-a7b4-220b88d4593c}	{"workflow":{"id":"efe6fe24-043e-4727-b06f-aa65b07ddb24","name":"waiting"},"timeout":"2h","startTimeout":"2h","params":{"site/word":"********"},"workers":{"default":{"machine":{"id":"fe15e4b4-98ce-4a0a-a7b4-220b88d4593c","name":"waiting","hostname":"waiting","labels":{"rack":"waiting"},"arch":"x86_64","interfaces":[{"mac":"52:54:00:00:00:02"}],"disks":[],"mac":"52:54:00:00:00:02"},"cloudInit":{"userData":"#cloud-config\\n{}\\n","metaData":"instance-id: ingot-efe6fe24-043e-4727-b06f-aa65b07ddb24\\nlocal-hostname: waiting\\n","networkConfig":"version: 2\\nethernets:\\n  ingot-port0:\\n    match:\\n      macaddress: '52:54:00:00:00:02'\\n    dhcp4: true\\n    dhcp-identifier: mac\\n"}}},"tasks":[{"name":"main","worker":"default","actions":[{"name":"check","uses":"run","field":"spec.tasks[0].actions[0]","with":{"script":"test ******** = \\"$(printf ses%s ame)\\" && echo checked"},"deferred":[{"path":["script"],"source":"test {{secrets.site.word}} = \\"$(printf ses%s ame)\\" && echo checked"}],"timeout":"30m","retries":0,"backoff":"1s","repeatable":false}]}]}
13e32cc1-6b67-4851-b76d-ac242e511d5f	rack-rolled-9d4adc23	{"rollout": "rack"}	1	{"template":"check","templateRevision":1,"hardware":"rolled"}	{"state":"pending","message":"waiting for rolled to netboot: power it on, or restart it","diskWritten":false,"template":{"id":"31eb4032-8b39-4f8b-8fdb-eb9935db1005","name":"check","revision":1},"workers":{"default":{"hardware":"rolled","hardwareId":"13138528-2932-4992-98d3-240188856b5d","diskWritten":false}},"actions":[{"task":"main","name":"check","uses":"run","worker":"default","state":"pending","attempts":[]}],"startBy":"2026-12-25T12:10:54.362Z"}	{"params":"sealed:054a025c803c:V0s2g7IXRmyseJW5EBWmNDjmpn3FR5BAAiEeLN7r9Yd+qbYgNeJb14JJg/TrzAASzXA=","reportTokens":{"default":"PbuoLigGPqdp3MuBYsVWasDJkATQauGE"}}	2026-12-25 10:10:54.048113+00	2026-12-25 10:10:54.048113+00	3	pending	31eb4032-8b39-4f8b-8fdb-eb9935db1005	1	{13138528-2932-4992-98d3-240188856b5d}	{"workflow":{"id":"13e32cc1-6b67-4851-b76d-ac242e511d5f","name":"rack-rolled-9d4adc23"},"timeout":"2h","startTimeout":"2h","params":{"site/word":"********"},"workers":{"default":{"machine":{"id":"13138528-2932-4992-98d3-240188856b5d","name":"rolled","hostname":"rolled","labels":{"rack":"rolled"},"arch":"x86_64","interfaces":[{"mac":"52:54:00:00:00:04"}],"disks":[],"mac":"52:54:00:00:00:04"},"cloudInit":{"userData":"#cloud-config\\n{}\\n","metaData":"instance-id: ingot-13e32cc1-6b67-4851-b76d-ac242e511d5f\\nlocal-hostname: rolled\\n","networkConfig":"version: 2\\nethernets:\\n  ingot-port0:\\n    match:\\n      macaddress: '52:54:00:00:00:04'\\n    dhcp4: true\\n    dhcp-identifier: mac\\n"}}},"tasks":[{"name":"main","worker":"default","actions":[{"name":"check","uses":"run","field":"spec.tasks[0].actions[0]","with":{"script":"test ******** = \\"$(printf ses%s ame)\\" && echo checked"},"deferred":[{"path":["script"],"source":"test {{secrets.site.word}} = \\"$(printf ses%s ame)\\" && echo checked"}],"timeout":"30m","retries":0,"backoff":"1s","repeatable":false}]}]}
801c4c1d-b0b4-4bc5-8c14-141ce6af93d8	done	{}	1	{"template":"check","hardware":"done"}	{"state":"success","message":"every action succeeded","diskWritten":true,"template":{"id":"31eb4032-8b39-4f8b-8fdb-eb9935db1005","name":"check","revision":1},"workers":{"default":{"hardware":"done","hardwareId":"8ca9b9bf-6b2d-48d2-bbd1-4cab8b68020b","diskWritten":true,"started":true}},"actions":[{"task":"main","name":"check","uses":"run","worker":"default","state":"success","attempts":[{"id":"801c4c1d-b0b4-4bc5-8c14-141ce6af93d8.792b33922a7d","state":"success","bootId":"431e9885-1b18-42b8-bba0-91976094defb","startedAt":"2026-12-25T10:10:55.595Z","deadline":"2026-12-25T10:40:55.595Z","diskWritten":true,"reported":true,"exitCode":0,"durationMs":162,"finishedAt":"2026-12-25T10:10:55.891Z"}]}],"startedAt":"2026-12-25T10:10:55.595Z","finishedAt":"2026-12-25T10:10:55.891Z"}	{"params":"sealed:054a025c803c:6d5R9GlaWM8Zj3y9Ljy3XCiPECMLkvRVbFU72KvVYN2xlyI2DfA/5xaisfh/p0VM2os=","reportTokens":{"default":"Mfamp6pscbV6iOUGyAgOABVr4Y91bFln"}}	2026-12-25 10:10:53.134155+00	2026-12-25 10:10:55.888356+00	1	success	31eb4032-8b39-4f8b-8fdb-eb9935db1005	1	{8ca9b9bf-6b2d-48d2-bbd1-4cab8b68020b}	{"workflow":{"id":"801c4c1d-b0b4-4bc5-8c14-141ce6af93d8","name":"done"},"timeout":"2h","startTimeout":"2h","params":{"site/word":"********"},"workers":{"default":{"machine":{"id":"8ca9b9bf-6b2d-48d2-bbd1-4cab8b68020b","name":"done","hostname":"done","labels":{"rack":"done"},"arch":"x86_64","interfaces":[{"mac":"52:54:00:00:00:01"}],"disks":[],"mac":"52:54:00:00:00:01"},"cloudInit":{"userData":"#cloud-config\\n{}\\n","metaData":"instance-id: ingot-801c4c1d-b0b4-4bc5-8c14-141ce6af93d8\\nlocal-hostname: done\\n","networkConfig":"version: 2\\nethernets:\\n  ingot-port0:\\n    match:\\n      macaddress: '52:54:00:00:00:01'\\n    dhcp4: true\\n    dhcp-identifier: mac\\n"}}},"tasks":[{"name":"main","worker":"default","actions":[{"name":"check","uses":"run","field":"spec.tasks[0].actions[0]","with":{"script":"test ******** = \\"$(printf ses%s ame)\\" && echo checked"},"deferred":[{"path":["script"],"source":"test {{secrets.site.word}} = \\"$(printf ses%s ame)\\" && echo checked"}],"timeout":"30m","retries":0,"backoff":"1s","repeatable":false}]}]}
\.
SELECT pg_catalog.setval('public.audit_id_seq', 6, true);
SELECT pg_catalog.setval('public.boot_timeline_id_seq', 1, false);
SELECT pg_catalog.setval('public.events_id_seq', 28, true);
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
