import { getJson } from "../api.js";
import { useLoad } from "../request.js";
import { useRuns } from "../runs.js";
import { useEffect, useState } from "../vendor/hooks.js";

/** @import { Params } from "../api.js" */

/**
 * A route's answer, with the `params` that it answers, kept current as the logdir changes. A request runs to its end
 * before the next, or a live run would abort a slow one every second. `stale` says that `params` have moved on.
 * @param {string} route @param {Params | null} params
 */
export function useFollowed(route, params) {
  const { revision } = useRuns();
  const [asked, setAsked] = useState(revision);
  const loaded = useLoad(params && [route, params, asked], async (options) => ({
    ...(await getJson(route, params ?? {}, options)),
    params,
  }));
  useEffect(() => (loaded.loading ? undefined : setAsked(revision)), [revision, loaded.loading]);
  return { ...loaded, stale: loaded.loading && JSON.stringify(loaded.data?.params) !== JSON.stringify(params) };
}
