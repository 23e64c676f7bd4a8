// The page and its scripts come from a server that exits when its run ends. A service worker keeps a copy of them, so
// that the model can still be used.

/** Resolves with whether the page will now open without its server. */
export async function keepOfflineCopy(): Promise<boolean> {
  try {
    const { installing, waiting, active } = await navigator.serviceWorker.register('/service-worker.js');
    const worker = installing ?? waiting ?? active;
    while (worker && worker.state !== 'activated' && worker.state !== 'redundant')
      await new Promise((resolve) => worker.addEventListener('statechange', resolve, { once: true }));
    return worker?.state === 'activated';
  } catch {
    // A private window may have no service workers. An earlier copy stays in force if the server is out of reach.
    return Boolean(navigator.serviceWorker?.controller);
  }
}

export async function deleteOfflineCopy(): Promise<void> {
  await (await navigator.serviceWorker?.getRegistration())?.unregister();
  for (const name of await caches.keys()) await caches.delete(name);
}
