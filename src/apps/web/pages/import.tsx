import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import type { ApplyResult, Upload } from '../../../contract/schema/apply.ts';
import { randomId, request } from '../state/api.ts';
import { discardDraft, readDraft, useDraft } from '../state/drafts.ts';
import { useDebounced, useLoad, useTask } from '../state/hooks.ts';
import { go } from '../state/route.ts';
import { Changes } from '../ui/changes.tsx';
import { showToast } from '../ui/dialog.tsx';
import { Field } from '../ui/fields.tsx';
import { countText, tallyText } from '../ui/format.ts';
import { Icon } from '../ui/icon.tsx';
import { Await, Card, Page } from '../ui/layout.tsx';
import { ErrorNotice, Problems } from '../ui/problems.tsx';
import { Badge } from '../ui/status.tsx';
import { PagedTable } from '../ui/table.tsx';

const MAP_DRAFT = 'import';

const EXAMPLE = `name,mac,address,gateway,rack
node-01,52:54:00:12:34:56,192.0.2.11/24,192.0.2.1,r1`;

/** Sends the bytes unchanged, because the server detects the encoding and the format. */
function encode(file: File): Promise<Upload['files'][number]> {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve({ name: file.name, base64: String(reader.result).split('base64,').at(-1) ?? '' });
    reader.onerror = () => reject(new Error(`cannot read ${file.name}`));
    reader.readAsDataURL(file);
  });
}

function summarize({ items }: ApplyResult): string {
  return tallyText(items.map(({ result }) => result));
}

function Review({ upload, map }: { upload: Upload; map: string }): VNode {
  // Only Hardware records, because storing them touches no machine. A Workflow would start without confirmation.
  const apply = (dryRun: boolean, signal?: AbortSignal): Promise<ApplyResult> =>
    request('POST', '/apply', {
      body: upload,
      query: { kind: 'Hardware', map: map.trim() || undefined, dryRun },
      signal,
    });
  const preview = useLoad(map, (signal) => apply(true, signal));
  const task = useTask();
  const changes = preview.data?.items.filter(({ result }) => result !== 'unchanged').length ?? 0;
  const store = async (): Promise<void> => {
    const result = await apply(false);
    if (readDraft(MAP_DRAFT) === map) discardDraft(MAP_DRAFT);
    go([]);
    showToast(`Imported: ${summarize(result)}.`);
  };
  const button = preview.data && (
    <div class="buttons">
      <span class="hint">If imported: {summarize(preview.data)}</span>
      <button type="button" class="primary" disabled={changes === 0 || task.busy} onClick={() => task.run(store)}>
        Import {countText(changes, 'machine')}
      </button>
    </div>
  );
  return (
    <Card title="Preview" aside={button} flush>
      <ErrorNotice error={task.error} />
      <Await loaded={preview}>
        {({ items, warnings }) => (
          <>
            <Problems tone="notice" problems={warnings} />
            <PagedTable
              rows={items}
              columns={[
                { title: 'Machine', class: 'tight', cell: ({ name }) => name },
                { title: 'Would be', class: 'tight', cell: ({ result }) => <Badge state={result} /> },
                { title: 'Changes', class: 'wrap', cell: ({ diff = [] }) => <Changes of={diff} /> },
              ]}
            />
          </>
        )}
      </Await>
    </Card>
  );
}

export function ImportPage(): VNode {
  const [chosen, setChosen] = useState<{ id: string; upload: Upload }>();
  const { value: map, set: setMap } = useDraft(MAP_DRAFT, '', { title: 'Headings for an import' });
  const debouncedMap = useDebounced(map, 600);
  const reading = useTask();
  const choose = (input: HTMLInputElement): void => {
    const files = [...(input.files ?? [])];
    // So that the same file can be chosen again after it is fixed.
    input.value = '';
    if (files.length === 0) return;
    reading.run(async () => setChosen({ id: randomId(4), upload: { files: await Promise.all(files.map(encode)) } }));
  };
  return (
    <Page title="Import machines" parent={['Fleet', '']} lead="All rows are stored or none. No machine is touched.">
      <div class="columns">
        <label class="drop">
          <Icon name="upload" />
          <strong>{chosen?.upload.files.map(({ name }) => name).join(', ') ?? 'Choose a file, or drop it here'}</strong>
          <span class="hint">A spreadsheet (CSV or XLSX), or Hardware records in YAML or JSON</span>
          <input type="file" multiple onChange={(event) => choose(event.currentTarget)} />
        </label>
        <Card title="Columns">
          <pre class="block">{EXAMPLE}</pre>
          <Field
            label="Other headings"
            type="lines"
            placeholder="Asset tag=label.asset"
            help="COLUMN=FIELD, one on each line."
            value={map}
            set={setMap}
          />
        </Card>
      </div>
      <ErrorNotice error={reading.error} />
      {chosen && <Review key={chosen.id} upload={chosen.upload} map={debouncedMap} />}
    </Page>
  );
}
