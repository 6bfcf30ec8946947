"""How well pre-labels find real faults: python benchmarks/labelling_quality.py DATA

Every figure is from weights fitted without the question, customer or model that they score. Steps are not scrubbed.
"""

import sys
from collections import Counter
from pathlib import Path

import numpy as np
import yaml
from default_models import embedding_model
from labelling_data import Bag, Corpus, load_agents, load_corpus
from labelling_fit import fit, scores_of
from scipy.special import expit
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_mutual_info_score, log_loss, precision_recall_curve, roc_auc_score

from flywheel.core.taxonomy import SHIPPED
from flywheel.detectors.causes import causes_of
from flywheel.labelling.adaptation import Evidence, base_logit, guarded_refit
from flywheel.labelling.clustering import Cause, assign
from flywheel.models.embedder import load_embedder

FOLDS = 5


def main(calls: Corpus, episodes: Corpus, agent_steps: list[Bag]) -> None:
    scores, causes, models = {}, {}, []
    for fold in range(FOLDS):
        seen = [bag for bag in agent_steps if bag.fold(FOLDS) != fold]
        models.append(fit(calls.where(lambda bag, f=fold: bag.fold(FOLDS) != f), seen))
        steps = [
            step for corpus in (calls, episodes) for bag in corpus.bags if bag.fold(FOLDS) == fold for step in bag.steps
        ]
        ids = [step.step.id for step in steps]
        scores.update(zip(ids, scores_of(models[-1], steps), strict=True))
        causes.update(zip(ids, causes_of(steps, models[-1]), strict=True))
    call_scores = np.array([scores[step.step.id] for step in calls.steps])
    p_error = unlabelled_p(calls.steps, call_scores)
    print("Calls, unseen questions:", ranking(truth_of(calls), p_error), "(targets 0.90 and 0.50)")
    report_episodes(episodes, unlabelled_p(episodes.steps, np.array([scores[s.step.id] for s in episodes.steps])))
    report_calibration(calls, call_scores)
    flagged = [(bag, causes[bag.steps[0].step.id]) for bag, p in zip(calls.bags, p_error, strict=True) if p >= 0.5]
    report_classes(calls, flagged)
    report_purity([(bag, cause) for bag, cause in flagged if bag.error_class])
    report_learning("New questions", calls, call_scores, models[0], [bag.group for bag in calls.bags])
    report_learning("Recurring requests", calls, call_scores, models[0], [s.step.conversation_id for s in calls.steps])
    report_unfamiliar(calls, agent_steps)
    report_unseen_models(calls, agent_steps)


def truth_of(corpus):
    return np.array([bag.is_bad for bag in corpus.bags])


def unlabelled_p(steps, scores):
    makes_call = np.array([bool(step.step.calls) for step in steps])
    conversations = [step.step.conversation_id for step in steps if step.step.calls]
    return expit(scores + base_logit(scores[makes_call], conversations, np.array([]), np.array([], bool)))


def ranking(truth, p_error):
    precision, recall, _ = precision_recall_curve(truth, p_error)
    return f"AUROC {roc_auc_score(truth, p_error):.3f}, recall at 90% precision {recall[precision >= 0.9].max():.3f}"


def report_episodes(episodes, p_error):
    sizes = np.array([len(bag.steps) for bag in episodes.bags])
    bag_of_step, failed = np.repeat(np.arange(len(sizes)), sizes), truth_of(episodes)
    domains = np.array([bag.stratum for bag in episodes.bags])
    customers = np.unique([bag.group for bag in episodes.bags], return_inverse=True)[1]
    resamples = np.random.default_rng(0).exponential(size=(100, customers.max() + 1))[:, customers]

    def area(risk, weights):
        within = (domains == domain for domain in set(domains))
        return sum(roc_auc_score(failed[own], risk[own], sample_weight=weights[own]) * own.mean() for own in within)

    for name, risk in (("length alone", sizes), ("p_error", np.bincount(bag_of_step, -np.log1p(-p_error)))):
        error = np.std([area(risk, weights) for weights in resamples])
        print(f"Episodes, {name}: AUROC {area(risk, np.ones(len(risk))):.3f}, standard error {error:.3f} (target 0.75)")
    print(f"Steps flagged in successes: {(p_error[~failed[bag_of_step]] >= 0.5).mean():.1%} (target 5% at most)")


def report_calibration(calls, scores):
    truth, random = truth_of(calls), np.random.default_rng(0)
    sound = np.flatnonzero(~truth & np.array([bool(step.step.calls) for step in calls.steps]))
    samples = {"as recorded": np.arange(len(truth))}
    for rate in (0.03, 0.01):
        faults = random.choice(np.flatnonzero(truth), round(len(sound) * rate / (1 - rate)), replace=False)
        samples[f"thinned to {rate:.0%}"] = np.concatenate([sound, faults])
    steps = calls.steps
    for name, rows in samples.items():
        p, bad = unlabelled_p([steps[row] for row in rows], scores[rows]), truth[rows]
        bins = np.minimum(p * 10, 9).astype(int)
        error = np.abs(np.bincount(bins, p - bad)).sum() / len(p)
        top = bad[np.argsort(-p)[: len(p) // 20]].sum() / bad.sum()
        print(
            f"Calibration, {name}: mean p {p.mean():.3f}, truth {bad.mean():.3f}, error {error:.3f}; "
            f"mean p with 300 labels {mean_p_with_labels(scores[rows], bad, random):.3f}; "
            f"riskiest 5% hold {top:.0%}"
        )


def mean_p_with_labels(scores, truth, random):
    samples = (random.choice(len(truth), 300, replace=False) for _ in range(20))
    bases = [base_logit(scores, range(len(scores)), scores[rows], truth[rows]) for rows in samples]
    return expit(scores[:, None] + bases).mean()


def report_classes(calls, flagged):
    true = Counter(bag.error_class for bag in calls.bags if bag.error_class)
    pairs = [(bag.error_class, cause.error_class) for bag, cause in flagged if bag.error_class or not bag.is_bad]
    for name, count in true.most_common():
        hits, named = pairs.count((name, name)), sum(guess == name for _, guess in pairs)
        precision = f"{hits / named:.2f}" if named else "undefined"
        found = sum(truth == name for truth, _ in pairs) / count
        print(f"Class {name}: {count} faults, flagged {found:.2f}, precision {precision}, recall {hits / count:.2f}")
    classes = yaml.safe_load((SHIPPED / "errors.yaml").read_text())["classes"]
    print("No truth for:", ", ".join(name for name in classes if name not in true))


def report_purity(faults):
    """Seven models answer each question, often with one fault, which grouping by text finds for nothing."""
    embed = load_embedder(embedding_model()).embed
    one_each = list({bag.group: (bag, finding) for bag, finding in faults}.values())
    for title, sample in (("all faults", faults), ("one fault a question", one_each)):
        causes = [Cause(finding.error_class, finding.check, finding.subject) for _, finding in sample]
        texts = list({cause.text for cause in causes})
        clusters = assign(dict.fromkeys(causes, ""), {}, dict(zip(texts, embed(texts), strict=True)))
        requests = embed([bag.steps[0].step.messages[-1].text for bag, _ in sample])
        truth = [bag.error_class for bag, _ in sample]
        for name, ours in (
            ("cause", [clusters[cause] for cause in causes]),
            ("class and check alone", [f"{cause.error_class} {cause.check_name}" for cause in causes]),
        ):
            by_text = KMeans(len(set(ours)), n_init=1, random_state=0).fit_predict(requests)
            print(f"Clusters of {title}: by {name} {purity(truth, ours)}; by request text {purity(truth, by_text)}")


def purity(truth, clusters):
    largest = {cluster: count for (cluster, _), count in Counter(zip(clusters, truth, strict=True)).most_common()[::-1]}
    information = adjusted_mutual_info_score(truth, clusters)
    return f"{len(largest)}, purity {sum(largest.values()) / len(truth):.3f}, mutual information {information:.3f}"


def report_learning(title, calls, scores, model, conversations):
    """People answer for half of the conversations at most, and the refit is scored on the other half."""
    steps, truth = calls.steps, truth_of(calls)
    signals, vectors = model.all_signals([step.signals for step in steps]), np.array([step.vector for step in steps])
    evidence = Evidence.of(conversations, scores, signals, [step.checks for step in steps], vectors)
    call_scores = scores[[bool(step.step.calls) for step in steps]]
    voters = [step.step.conversation_id for step in steps if step.step.calls]
    for count in (0, 100, 300, 1000):
        results = []
        for seed in range(4):
            unseen = evidence.conversations % 2 == seed % 2
            rows = np.random.default_rng(seed).choice(np.flatnonzero(~unseen), count, replace=False)
            base = base_logit(call_scores, voters, scores[rows], truth[rows])
            refit = guarded_refit(evidence[rows], truth[rows], base)
            p = expit(refit.logits(evidence[unseen]) if refit else scores[unseen] + base)
            results.append((roc_auc_score(truth[unseen], p), log_loss(truth[unseen], p), refit is not None))
        area, loss, used = np.mean(results, axis=0)
        print(f"{title}, {count} labels: AUROC {area:.3f}, log loss {loss:.3f}, refit used in {used:.0%} of runs")


def report_unfamiliar(calls, agent_steps):
    """Weights that saw only BFCL's written questions meet those that users contributed."""
    live = calls.where(lambda bag: bag.stratum.startswith("live"))
    groups = [bag.group for bag in live.bags]
    model = fit(calls.where(lambda bag, seen=frozenset(groups): bag.group not in seen), agent_steps)
    report_learning("Unfamiliar traffic", live, scores_of(model, live.steps), model, groups)


def report_unseen_models(calls, agent_steps):
    """Each model is scored on a fold of the questions, by weights that saw neither."""
    truths, scores = [], []
    for number, name in enumerate(sorted({bag.model for bag in calls.bags})):
        fold = number % FOLDS
        model = fit(calls.where(lambda bag, n=name, f=fold: bag.model != n and bag.fold(FOLDS) != f), agent_steps)
        unseen = calls.where(lambda bag, n=name, f=fold: bag.model == n and bag.fold(FOLDS) == f)
        truths.append(truth_of(unseen))
        scores.append(scores_of(model, unseen.steps))
        print(f"Unseen model {name}:", ranking(truths[-1], scores[-1]))
    print("Unseen models and questions, pooled:", ranking(np.concatenate(truths), np.concatenate(scores)))


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    data = Path(sys.argv[1])
    agents = load_agents(data).values()
    main(load_corpus(data, "calls"), load_corpus(data, "episodes"), [bag for agent in agents for bag in agent.bags])
