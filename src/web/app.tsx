import type { VNode } from 'preact';
import { useEffect, useLayoutEffect } from 'preact/hooks';
import type { Identity } from '../schema/access.ts';
import { SignIn } from './pages/sign-in.tsx';
import { Shell } from './shell.tsx';
import { token } from './state/api.ts';
import { goLive } from './state/live.ts';
import { useGet } from './state/query.ts';
import { route } from './state/route.ts';
import { identity } from './state/session.ts';
import { useStore } from './state/store.ts';
import { Await } from './ui/layout.tsx';

function SignedIn(): VNode {
  const known = useStore(identity);
  const loaded = useGet<Identity>('/whoami', { everyMs: known ? undefined : 2000 });
  useEffect(goLive, []);
  useLayoutEffect(() => {
    identity.set(loaded.data);
    return () => identity.set(undefined);
  }, [loaded.data]);
  if (known) return <Shell identity={known} />;
  return (
    <main class="sign-in">
      <Await loaded={loaded}>{() => null}</Await>
    </main>
  );
}

export function App(): VNode {
  const { path, view } = useStore(route);
  const secret = useStore(token);
  const code = path[0] === 'sign-in' ? view.code : undefined;
  return secret && !code ? <SignedIn key={secret} /> : <SignIn code={code} />;
}
