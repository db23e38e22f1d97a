import type { ComponentChildren, VNode } from 'preact';
import { IngotError, messageOf, type Problem } from '../../../contract/schema/errors.ts';
import { capitalize } from './format.ts';
import { Icon } from './icon.tsx';

const MAX_SHOWN = 100;

export function Notice({ tone, children }: { tone: 'bad' | 'notice'; children: ComponentChildren }): VNode {
  return (
    <div class={`note ${tone}`} role={tone === 'bad' ? 'alert' : 'status'}>
      <Icon name="alert" />
      <div>{children}</div>
    </div>
  );
}

export function problemsOf(error: unknown): Problem[] {
  if (!error) return [];
  if (error instanceof IngotError && error.problems.length > 0) return error.problems;
  // The client's message gives advice for the command line, which does not help here.
  return [
    { message: messageOf(error).replace(/^cannot reach the server .*/s, 'the server does not answer. Try again') },
  ];
}

export function ProblemText({ problem: { file, line, field, message, hint } }: { problem: Problem }): VNode {
  const place = [file, line && `line ${line}`, field].filter(Boolean).join(', ');
  return (
    <>
      {place && <code class="place">{place}: </code>}
      {message}
      {hint && <span class="hint">. {capitalize(hint)}</span>}
    </>
  );
}

export function Problems({ problems, tone }: { problems?: Problem[]; tone: 'bad' | 'notice' }): VNode | null {
  if (!problems?.length) return null;
  return (
    <Notice tone={tone}>
      <ul>
        {problems.slice(0, MAX_SHOWN).map((problem) => (
          <li key={JSON.stringify(problem)}>
            <ProblemText problem={problem} />
          </li>
        ))}
        {problems.length > MAX_SHOWN && <li>and {problems.length - MAX_SHOWN} more</li>}
      </ul>
    </Notice>
  );
}

export function ErrorNotice({ error }: { error: unknown }): VNode {
  return <Problems tone="bad" problems={problemsOf(error)} />;
}
