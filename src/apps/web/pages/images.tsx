import type { VNode } from 'preact';
import type { Image } from '../../../contract/schema/image.ts';
import { officialNames } from '../../../contract/schema/official-images.ts';
import { request } from '../state/api.ts';
import { useDraft } from '../state/drafts.ts';
import { useList } from '../state/hooks.ts';
import { isShared, referenceOf } from '../state/project.ts';
import { may } from '../state/session.ts';
import { Dialog, DialogButton, openDialog } from '../ui/dialog.tsx';
import { bindFields, Field } from '../ui/fields.tsx';
import { capitalize, countText, formatSize, shortDigest } from '../ui/format.ts';
import { Empty, Page } from '../ui/layout.tsx';
import { columnFor, DeleteDialog, idOf, Owner } from '../ui/records.tsx';
import { Meter } from '../ui/status.tsx';
import { type Column, LoadedTable } from '../ui/table.tsx';
import { Time } from '../ui/time.tsx';

const TYPES: [string, string][] = [
  ['', 'A disk'],
  ['kernel', "An installer's kernel"],
  ['initrd', "An installer's initrd"],
];

function AddDialog(): VNode {
  const empty = { official: '', name: '', url: '', checksum: '', type: '' };
  const draft = useDraft('image', empty, { title: 'A new image', open: () => openDialog(<AddDialog />) });
  const bind = bindFields(draft);
  const { official, url, checksum, type } = draft.value;
  const name = draft.value.name.trim() || official;
  const submit = async (): Promise<string> => {
    const spec = official
      ? { official }
      : { url: url.trim(), checksum: checksum.trim() || undefined, type: type || undefined };
    await request('POST', '/images', { body: { metadata: { name }, spec } });
    return `The server is fetching ${name}.`;
  };
  return (
    <Dialog title="Add an image" action="Add" disabled={!name || !(official || url)} submit={submit} draft={draft}>
      <Field label="Source" {...bind('official')} options={[['', 'A URL'], ...officialNames]} />
      <Field label="Name" required={!official} placeholder={official} {...bind('name')} />
      {!official && (
        <>
          <Field
            label="URL"
            required
            {...bind('url')}
            help={type ? undefined : 'A raw or qcow2 disk image, compressed or not.'}
          />
          <Field label="Type" {...bind('type')} options={TYPES} />
          <Field label="Checksum" {...bind('checksum')} help="sha256:HEX, or the URL of a checksum list." />
        </>
      )}
      <p class="hint">
        To upload a file, run <code>ingot image add</code>.
      </p>
    </Dialog>
  );
}

function Source({ image: { spec, status } }: { image: Image }): VNode {
  const { state, message, progress } = status;
  if (state === 'importing' && progress) {
    return (
      <span class="activity">
        {progress.totalBytes ? <Meter part={progress.bytes / progress.totalBytes} label="Fetched" /> : undefined}
        {formatSize(progress.bytes)}
      </span>
    );
  }
  if (message) return <span class={state === 'failed' ? 'wrong' : undefined}>{capitalize(message)}</span>;
  return <span class="hint">{spec.official ?? spec.url ?? spec.file}</span>;
}

const COLUMNS: Column<Image>[] = [
  {
    title: 'Name',
    cell: ({ metadata }) => (
      <span class="activity">
        <strong>{metadata.name}</strong>
        <Owner of={metadata} />
      </span>
    ),
  },
  columnFor.state,
  { title: 'Source', class: 'wrap', cell: (image) => <Source image={image} /> },
  {
    title: 'Needs a disk of',
    class: 'wide end',
    cell: ({ status }) => (status.type ? `none (${status.type})` : status.size && formatSize(status.size)),
  },
  { title: 'Download', class: 'wide end', cell: ({ status }) => status.storedBytes && formatSize(status.storedBytes) },
  {
    title: 'Digest',
    class: 'widest',
    cell: ({ status }) => <code title={status.digest}>{shortDigest(status.digest ?? '')}</code>,
  },
  { title: 'Added', class: 'widest', cell: ({ status }) => status.importedAt && <Time at={status.importedAt} /> },
];

function Usage({ image: { metadata, status } }: { image: Image }): VNode | null {
  if (isShared(metadata)) return null;
  const name = referenceOf(metadata);
  if (status.inUseBy > 0) return <span class="hint">In {countText(status.inUseBy, 'workflow')}</span>;
  const consequence = 'Machines that were installed from it stay as they are.';
  const dialog = <DeleteDialog plural="images" name={name} consequence={consequence} />;
  return <DialogButton class="link" label="Delete" aria-label={`Delete ${name}`} dialog={dialog} />;
}

export function ImagesPage(): VNode {
  const images = useList<Image>('/images', { kinds: ['Image'], everyMs: 5000 });
  const mayChange = may('POST /images');
  const usageColumn: Column<Image> = { title: 'Use', class: 'end wrap', cell: (image) => <Usage image={image} /> };
  const add = <DialogButton class="primary" label="Add an image" dialog={<AddDialog />} />;
  return (
    <Page title="Images" lead="Fetched once, verified, and served to machines by name." actions={mayChange && add}>
      <div class="card">
        <LoadedTable
          loaded={images}
          keyOf={idOf}
          columns={mayChange ? [...COLUMNS, usageColumn] : COLUMNS}
          empty={
            <Empty title="No images yet" command="ingot image add debian-13">
              Add a distribution's cloud image or your own. An install can also take a URL.
            </Empty>
          }
        />
      </div>
    </Page>
  );
}
