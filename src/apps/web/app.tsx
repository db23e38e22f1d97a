import type { VNode } from 'preact';
import { useEffect } from 'preact/hooks';
import type { Identity } from '../../contract/schema/access.ts';
import { OtherUser, SignIn } from './pages/sign-in.tsx';
import { Shell } from './shell.tsx';
import { token } from './state/api.ts';
import { useLoad } from './state/hooks.ts';
import { startLiveUpdates } from './state/live.ts';
import { route } from './state/route.ts';
import { identity, startSession } from './state/session.ts';
import { useStore } from './state/store.ts';
import { Await } from './ui/layout.tsx';

function SessionCheck({ secret }: { secret: string }): VNode {
  const otherUser = useLoad(secret, (signal) => startSession(secret, signal), { everyMs: 2000 });
  return (
    <main class="sign-in">
      <Await loaded={otherUser}>{(user) => user && <OtherUser name={user.name} />}</Await>
    </main>
  );
}

function SignedIn({ user }: { user: Identity }): VNode {
  useEffect(startLiveUpdates, []);
  return <Shell identity={user} />;
}

export function App(): VNode {
  const { path, view } = useStore(route);
  const secret = useStore(token);
  const user = useStore(identity);
  const code = path[0] === 'sign-in' ? view.code : undefined;
  if (!secret || code) return <SignIn code={code} />;
  return user ? <SignedIn user={user} /> : <SessionCheck secret={secret} />;
}
