import type { VNode } from 'preact';
import { firstBootTexts, type Preview } from '../../../../contract/schema/preview.ts';
import type { Loaded } from '../../state/hooks.ts';
import { valueText } from '../../ui/format.ts';
import { Await, Empty } from '../../ui/layout.tsx';
import { Problems, problemsOf } from '../../ui/problems.tsx';
import { type Form, otherProblems } from './parameters.tsx';

function inputsOf(inputs: Record<string, unknown>): string {
  return Object.entries(inputs)
    .filter(([, value]) => value !== '')
    .map(([key, value]) => `${key}: ${valueText(value).trimEnd()}`)
    .join('\n');
}

function Plan({ preview }: { preview: Preview }): VNode {
  const { tasks, cloudInit, warnings } = preview;
  const actions = tasks.flatMap(({ name: task, hardware, actions }) =>
    actions.map((action) => ({ ...action, task, hardware })),
  );
  const hasWorkers = new Set(tasks.map(({ hardware }) => hardware)).size > 1;
  return (
    <>
      <Problems tone="notice" problems={warnings} />
      <ol class="plan">
        {actions.map(({ task, hardware, name, uses, from, with: inputs, if: test, onFailure }) => (
          <li key={`${task}\n${name}`}>
            <strong>{name}</strong>{' '}
            <span class="hint">
              {[uses, from && `for ${from}`, hasWorkers && `on ${hardware}`, test !== undefined && `if ${test}`]
                .filter(Boolean)
                .join(' · ')}
              {onFailure && ` · on failure: ${onFailure.map((each) => each.name).join(', ')}`}
            </span>
            {inputsOf(inputs) && <pre>{inputsOf(inputs)}</pre>}
          </li>
        ))}
      </ol>
      {(!cloudInit || actions.some(({ uses }) => uses === 'cloud-init')) &&
        firstBootTexts(preview).map(([file, text], index) => (
          <details key={file} open={index === 0}>
            <summary>{file}</summary>
            <pre class="block">{text}</pre>
          </details>
        ))}
    </>
  );
}

export function PreviewPane({ loaded, form }: { loaded: Loaded<Preview | undefined>; form: Form }): VNode {
  if (!loaded.error) return <Await loaded={loaded}>{(preview) => preview && <Plan preview={preview} />}</Await>;
  const problems = otherProblems(problemsOf(loaded.error), form);
  if (problems.length > 0) return <Problems tone="bad" problems={problems} />;
  return <Empty title="Fill in the parameters">The actions and the data for the first boot then show here.</Empty>;
}
