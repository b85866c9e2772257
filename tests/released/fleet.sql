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
CREATE TYPE public.procrastinate_job_event_type AS ENUM (
    'deferred',
    'started',
    'deferred_for_retry',
    'failed',
    'succeeded',
    'cancelled',
    'abort_requested',
    'aborted',
    'scheduled',
    'retried'
);
CREATE TYPE public.procrastinate_job_status AS ENUM (
    'todo',
    'doing',
    'succeeded',
    'failed',
    'cancelled',
    'aborting',
    'aborted'
);
CREATE TYPE public.procrastinate_job_to_defer_v1 AS (
	queue_name character varying,
	task_name character varying,
	priority integer,
	lock text,
	queueing_lock text,
	args jsonb,
	scheduled_at timestamp with time zone
);
CREATE FUNCTION public.procrastinate_cancel_job_v1(job_id bigint, abort boolean, delete_job boolean) RETURNS bigint
    LANGUAGE plpgsql
    AS $$
DECLARE
    _job_id bigint;
BEGIN
    IF delete_job THEN
        DELETE FROM procrastinate_jobs
        WHERE id = job_id AND status = 'todo'
        RETURNING id INTO _job_id;
    END IF;
    IF _job_id IS NULL THEN
        IF abort THEN
            UPDATE procrastinate_jobs
            SET abort_requested = true,
                status = CASE status
                    WHEN 'todo' THEN 'cancelled'::procrastinate_job_status ELSE status
                END
            WHERE id = job_id AND status IN ('todo', 'doing')
            RETURNING id INTO _job_id;
        ELSE
            UPDATE procrastinate_jobs
            SET status = 'cancelled'::procrastinate_job_status
            WHERE id = job_id AND status = 'todo'
            RETURNING id INTO _job_id;
        END IF;
    END IF;
    RETURN _job_id;
END;
$$;
CREATE FUNCTION public.procrastinate_defer_jobs_v1(jobs public.procrastinate_job_to_defer_v1[]) RETURNS bigint[]
    LANGUAGE plpgsql
    AS $$
DECLARE
    job_ids bigint[];
BEGIN
    WITH inserted_jobs AS (
        INSERT INTO procrastinate_jobs (queue_name, task_name, priority, lock, queueing_lock, args, scheduled_at)
        SELECT (job).queue_name,
               (job).task_name,
               (job).priority,
               (job).lock,
               (job).queueing_lock,
               (job).args,
               (job).scheduled_at
        FROM unnest(jobs) AS job
        RETURNING id
    )
    SELECT array_agg(id) FROM inserted_jobs INTO job_ids;
    RETURN job_ids;
END;
$$;
CREATE FUNCTION public.procrastinate_defer_periodic_job_v2(_queue_name character varying, _lock character varying, _queueing_lock character varying, _task_name character varying, _priority integer, _periodic_id character varying, _defer_timestamp bigint, _args jsonb) RETURNS bigint
    LANGUAGE plpgsql
    AS $$
DECLARE
	_job_id bigint;
	_defer_id bigint;
BEGIN
    INSERT
        INTO procrastinate_periodic_defers (task_name, periodic_id, defer_timestamp)
        VALUES (_task_name, _periodic_id, _defer_timestamp)
        ON CONFLICT DO NOTHING
        RETURNING id into _defer_id;
    IF _defer_id IS NULL THEN
        RETURN NULL;
    END IF;
    UPDATE procrastinate_periodic_defers
        SET job_id = (
            SELECT COALESCE((
                SELECT unnest(procrastinate_defer_jobs_v1(
                    ARRAY[
                        ROW(
                            _queue_name,
                            _task_name,
                            _priority,
                            _lock,
                            _queueing_lock,
                            _args,
                            NULL::timestamptz
                        )
                    ]::procrastinate_job_to_defer_v1[]
                ))
            ), NULL)
        )
        WHERE id = _defer_id
        RETURNING job_id INTO _job_id;
    DELETE
        FROM procrastinate_periodic_defers
        USING (
            SELECT id
            FROM procrastinate_periodic_defers
            WHERE procrastinate_periodic_defers.task_name = _task_name
            AND procrastinate_periodic_defers.periodic_id = _periodic_id
            AND procrastinate_periodic_defers.defer_timestamp < _defer_timestamp
            ORDER BY id
            FOR UPDATE
        ) to_delete
        WHERE procrastinate_periodic_defers.id = to_delete.id;
    RETURN _job_id;
END;
$$;
SET default_tablespace = '';
SET default_table_access_method = heap;
CREATE TABLE public.procrastinate_jobs (
    id bigint NOT NULL,
    queue_name character varying(128) NOT NULL,
    task_name character varying(128) NOT NULL,
    priority integer DEFAULT 0 NOT NULL,
    lock text,
    queueing_lock text,
    args jsonb DEFAULT '{}'::jsonb NOT NULL,
    status public.procrastinate_job_status DEFAULT 'todo'::public.procrastinate_job_status NOT NULL,
    scheduled_at timestamp with time zone,
    attempts integer DEFAULT 0 NOT NULL,
    abort_requested boolean DEFAULT false NOT NULL,
    worker_id bigint,
    CONSTRAINT check_not_todo_abort_requested CHECK ((NOT ((status = 'todo'::public.procrastinate_job_status) AND (abort_requested = true))))
);
CREATE FUNCTION public.procrastinate_fetch_job_v2(target_queue_names character varying[], p_worker_id bigint) RETURNS public.procrastinate_jobs
    LANGUAGE plpgsql
    AS $$
DECLARE
	found_jobs procrastinate_jobs;
BEGIN
    WITH candidate AS (
        SELECT jobs.*
            FROM procrastinate_jobs AS jobs
            WHERE
                -- reject the job if its lock has earlier or higher priority jobs
                NOT EXISTS (
                    SELECT 1
                        FROM procrastinate_jobs AS other_jobs
                        WHERE
                            jobs.lock IS NOT NULL
                            AND other_jobs.lock = jobs.lock
                            AND (
                                -- job with same lock is already running
                                other_jobs.status = 'doing'
                                OR
                                -- job with same lock is waiting and has higher priority (or same priority but was queued first)
                                (
                                    other_jobs.status = 'todo'
                                    AND (
                                        other_jobs.priority > jobs.priority
                                        OR (
                                        other_jobs.priority = jobs.priority
                                        AND other_jobs.id < jobs.id
                                        )
                                    )
                                )
                            )
                )
                AND jobs.status = 'todo'
                AND (target_queue_names IS NULL OR jobs.queue_name = ANY( target_queue_names ))
                AND (jobs.scheduled_at IS NULL OR jobs.scheduled_at <= now())
            ORDER BY jobs.priority DESC, jobs.id ASC LIMIT 1
            FOR UPDATE OF jobs SKIP LOCKED
    )
    UPDATE procrastinate_jobs
        SET status = 'doing', worker_id = p_worker_id
        FROM candidate
        WHERE procrastinate_jobs.id = candidate.id
        RETURNING procrastinate_jobs.* INTO found_jobs;
 RETURN found_jobs;
END;
$$;
CREATE FUNCTION public.procrastinate_finish_job_v1(job_id bigint, end_status public.procrastinate_job_status, delete_job boolean) RETURNS void
    LANGUAGE plpgsql
    AS $$
DECLARE
    _job_id bigint;
BEGIN
    IF end_status NOT IN ('succeeded', 'failed', 'aborted') THEN
        RAISE 'End status should be either "succeeded", "failed" or "aborted" (job id: %)', job_id;
    END IF;
    IF delete_job THEN
        DELETE FROM procrastinate_jobs
        WHERE id = job_id AND status IN ('todo', 'doing')
        RETURNING id INTO _job_id;
    ELSE
        UPDATE procrastinate_jobs
        SET status = end_status,
            abort_requested = false,
            attempts = CASE status
                WHEN 'doing' THEN attempts + 1 ELSE attempts
            END
        WHERE id = job_id AND status IN ('todo', 'doing')
        RETURNING id INTO _job_id;
    END IF;
    IF _job_id IS NULL THEN
        RAISE 'Job was not found or not in "doing" or "todo" status (job id: %)', job_id;
    END IF;
END;
$$;
CREATE FUNCTION public.procrastinate_notify_queue_abort_job_v1() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
DECLARE
    payload TEXT;
BEGIN
    SELECT json_build_object('type', 'abort_job_requested', 'job_id', NEW.id)::text INTO payload;
	PERFORM pg_notify('procrastinate_queue_v1#' || NEW.queue_name, payload);
	PERFORM pg_notify('procrastinate_any_queue_v1', payload);
	RETURN NEW;
END;
$$;
CREATE FUNCTION public.procrastinate_notify_queue_job_inserted_v1() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
DECLARE
    payload TEXT;
BEGIN
    SELECT json_build_object('type', 'job_inserted', 'job_id', NEW.id)::text INTO payload;
	PERFORM pg_notify('procrastinate_queue_v1#' || NEW.queue_name, payload);
	PERFORM pg_notify('procrastinate_any_queue_v1', payload);
	RETURN NEW;
END;
$$;
CREATE FUNCTION public.procrastinate_prune_stalled_workers_v1(seconds_since_heartbeat double precision) RETURNS TABLE(worker_id bigint)
    LANGUAGE plpgsql
    AS $$
BEGIN
    RETURN QUERY
    DELETE FROM procrastinate_workers
    WHERE last_heartbeat < NOW() - (seconds_since_heartbeat || 'SECOND')::INTERVAL
    RETURNING procrastinate_workers.id;
END;
$$;
CREATE FUNCTION public.procrastinate_register_worker_v1() RETURNS TABLE(worker_id bigint)
    LANGUAGE plpgsql
    AS $$
BEGIN
    RETURN QUERY
    INSERT INTO procrastinate_workers DEFAULT VALUES
    RETURNING procrastinate_workers.id;
END;
$$;
CREATE FUNCTION public.procrastinate_retry_job_v1(job_id bigint, retry_at timestamp with time zone, new_priority integer, new_queue_name character varying, new_lock character varying) RETURNS void
    LANGUAGE plpgsql
    AS $$
DECLARE
    _job_id bigint;
    _abort_requested boolean;
BEGIN
    SELECT abort_requested FROM procrastinate_jobs
    WHERE id = job_id AND status = 'doing'
    FOR UPDATE
    INTO _abort_requested;
    IF _abort_requested THEN
        UPDATE procrastinate_jobs
        SET status = 'failed'::procrastinate_job_status
        WHERE id = job_id AND status = 'doing'
        RETURNING id INTO _job_id;
    ELSE
        UPDATE procrastinate_jobs
        SET status = 'todo'::procrastinate_job_status,
            attempts = attempts + 1,
            scheduled_at = retry_at,
            priority = COALESCE(new_priority, priority),
            queue_name = COALESCE(new_queue_name, queue_name),
            lock = COALESCE(new_lock, lock)
        WHERE id = job_id AND status = 'doing'
        RETURNING id INTO _job_id;
    END IF;
    IF _job_id IS NULL THEN
        RAISE 'Job was not found or not in "doing" status (job id: %)', job_id;
    END IF;
END;
$$;
CREATE FUNCTION public.procrastinate_retry_job_v2(job_id bigint, retry_at timestamp with time zone, new_priority integer, new_queue_name character varying, new_lock character varying) RETURNS void
    LANGUAGE plpgsql
    AS $$
DECLARE
    _job_id bigint;
    _abort_requested boolean;
    _current_status procrastinate_job_status;
BEGIN
    SELECT status, abort_requested FROM procrastinate_jobs
    WHERE id = job_id AND status IN ('doing', 'failed')
    FOR UPDATE
    INTO _current_status, _abort_requested;
    IF _current_status = 'doing' AND _abort_requested THEN
        UPDATE procrastinate_jobs
        SET status = 'failed'::procrastinate_job_status
        WHERE id = job_id AND status = 'doing'
        RETURNING id INTO _job_id;
    ELSE
        UPDATE procrastinate_jobs
        SET status = 'todo'::procrastinate_job_status,
            attempts = attempts + 1,
            scheduled_at = retry_at,
            priority = COALESCE(new_priority, priority),
            queue_name = COALESCE(new_queue_name, queue_name),
            lock = COALESCE(new_lock, lock)
        WHERE id = job_id AND status IN ('doing', 'failed')
        RETURNING id INTO _job_id;
    END IF;
    IF _job_id IS NULL THEN
        RAISE 'Job was not found or has an invalid status to retry (job id: %)', job_id;
    END IF;
END;
$$;
CREATE FUNCTION public.procrastinate_trigger_abort_requested_events_procedure_v1() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
BEGIN
    INSERT INTO procrastinate_events(job_id, type)
        VALUES (NEW.id, 'abort_requested'::procrastinate_job_event_type);
    RETURN NEW;
END;
$$;
CREATE FUNCTION public.procrastinate_trigger_function_scheduled_events_v1() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
BEGIN
    INSERT INTO procrastinate_events(job_id, type, at)
        VALUES (NEW.id, 'scheduled'::procrastinate_job_event_type, NEW.scheduled_at);
	RETURN NEW;
END;
$$;
CREATE FUNCTION public.procrastinate_trigger_function_status_events_insert_v1() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
BEGIN
    INSERT INTO procrastinate_events(job_id, type)
        VALUES (NEW.id, 'deferred'::procrastinate_job_event_type);
	RETURN NEW;
END;
$$;
CREATE FUNCTION public.procrastinate_trigger_function_status_events_update_v1() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
BEGIN
    WITH t AS (
        SELECT CASE
            WHEN OLD.status = 'todo'::procrastinate_job_status
                AND NEW.status = 'doing'::procrastinate_job_status
                THEN 'started'::procrastinate_job_event_type
            WHEN OLD.status = 'doing'::procrastinate_job_status
                AND NEW.status = 'todo'::procrastinate_job_status
                THEN 'deferred_for_retry'::procrastinate_job_event_type
            WHEN OLD.status = 'doing'::procrastinate_job_status
                AND NEW.status = 'failed'::procrastinate_job_status
                THEN 'failed'::procrastinate_job_event_type
            WHEN OLD.status = 'doing'::procrastinate_job_status
                AND NEW.status = 'succeeded'::procrastinate_job_status
                THEN 'succeeded'::procrastinate_job_event_type
            WHEN OLD.status = 'todo'::procrastinate_job_status
                AND (
                    NEW.status = 'cancelled'::procrastinate_job_status
                    OR NEW.status = 'failed'::procrastinate_job_status
                    OR NEW.status = 'succeeded'::procrastinate_job_status
                )
                THEN 'cancelled'::procrastinate_job_event_type
            WHEN OLD.status = 'doing'::procrastinate_job_status
                AND NEW.status = 'aborted'::procrastinate_job_status
                THEN 'aborted'::procrastinate_job_event_type
            WHEN OLD.status = 'failed'::procrastinate_job_status
                AND NEW.status = 'todo'::procrastinate_job_status
                THEN 'retried'::procrastinate_job_event_type
            ELSE NULL
        END as event_type
    )
    INSERT INTO procrastinate_events(job_id, type)
        SELECT NEW.id, t.event_type
        FROM t
        WHERE t.event_type IS NOT NULL;
	RETURN NEW;
END;
$$;
CREATE FUNCTION public.procrastinate_unlink_periodic_defers_v1() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
BEGIN
    UPDATE procrastinate_periodic_defers
    SET job_id = NULL
    WHERE job_id = OLD.id;
    RETURN OLD;
END;
$$;
CREATE FUNCTION public.procrastinate_unregister_worker_v1(worker_id bigint) RETURNS void
    LANGUAGE plpgsql
    AS $$
BEGIN
    DELETE FROM procrastinate_workers
    WHERE id = worker_id;
END;
$$;
CREATE FUNCTION public.procrastinate_update_heartbeat_v1(worker_id bigint) RETURNS void
    LANGUAGE plpgsql
    AS $$
BEGIN
    UPDATE procrastinate_workers
    SET last_heartbeat = NOW()
    WHERE id = worker_id;
END;
$$;
CREATE TABLE public.alembic_version (
    version_num character varying(32) NOT NULL
);
CREATE TABLE public.api_version (
    version character varying(100) NOT NULL
);
CREATE TABLE public.builds (
    id character varying(32) NOT NULL,
    created_s bigint NOT NULL,
    request text NOT NULL,
    result text
);
CREATE TABLE public.clock (
    tick bigint NOT NULL
);
CREATE TABLE public.documents (
    job_id character varying(32) NOT NULL,
    result text NOT NULL,
    request text NOT NULL
);
CREATE TABLE public.file_parts (
    file character varying(255) NOT NULL,
    number integer NOT NULL,
    content bytea NOT NULL
);
CREATE TABLE public.files (
    key character varying(255) NOT NULL,
    parts integer NOT NULL,
    used_s bigint NOT NULL
);
CREATE TABLE public.idempotency_keys (
    key character varying(255) NOT NULL,
    digest character varying(64) NOT NULL,
    target character varying(32) NOT NULL
);
CREATE TABLE public.job_uploads (
    job_id character varying(32) NOT NULL,
    upload character varying(200) NOT NULL
);
CREATE TABLE public.jobs (
    id character varying(32) NOT NULL,
    "position" bigint NOT NULL,
    revision bigint NOT NULL,
    created_s bigint NOT NULL,
    status character varying(16) NOT NULL,
    op character varying(100) NOT NULL,
    dtype character varying(100) NOT NULL,
    case_key character varying(32) NOT NULL,
    suite_id character varying(32),
    attempts integer NOT NULL,
    brief text NOT NULL
);
CREATE TABLE public.labels (
    name character varying(100) NOT NULL,
    "position" bigint NOT NULL,
    value character varying(1000) NOT NULL
);
CREATE TABLE public.offers (
    worker bigint NOT NULL,
    version character varying(100) NOT NULL,
    member text
);
CREATE TABLE public.procrastinate_events (
    id bigint NOT NULL,
    job_id bigint NOT NULL,
    type public.procrastinate_job_event_type,
    at timestamp with time zone DEFAULT now()
);
CREATE SEQUENCE public.procrastinate_events_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.procrastinate_events_id_seq OWNED BY public.procrastinate_events.id;
CREATE SEQUENCE public.procrastinate_jobs_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.procrastinate_jobs_id_seq OWNED BY public.procrastinate_jobs.id;
CREATE TABLE public.procrastinate_periodic_defers (
    id bigint NOT NULL,
    task_name character varying(128) NOT NULL,
    defer_timestamp bigint,
    job_id bigint,
    periodic_id character varying(128) DEFAULT ''::character varying NOT NULL
);
CREATE SEQUENCE public.procrastinate_periodic_defers_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.procrastinate_periodic_defers_id_seq OWNED BY public.procrastinate_periodic_defers.id;
CREATE TABLE public.procrastinate_workers (
    id bigint NOT NULL,
    last_heartbeat timestamp with time zone DEFAULT now() NOT NULL
);
ALTER TABLE public.procrastinate_workers ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME public.procrastinate_workers_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE public.reproducers (
    job_id character varying(32) NOT NULL,
    archive bytea NOT NULL
);
CREATE TABLE public.suites (
    id character varying(32) NOT NULL,
    "position" bigint NOT NULL,
    name character varying(100) NOT NULL,
    fail_fast boolean NOT NULL,
    brief text NOT NULL
);
CREATE TABLE public.tokens (
    name character varying(100) NOT NULL,
    digest character varying(64) NOT NULL,
    read_only boolean NOT NULL,
    created_s bigint NOT NULL,
    revoked boolean NOT NULL
);
ALTER TABLE ONLY public.procrastinate_events ALTER COLUMN id SET DEFAULT nextval('public.procrastinate_events_id_seq'::regclass);
ALTER TABLE ONLY public.procrastinate_jobs ALTER COLUMN id SET DEFAULT nextval('public.procrastinate_jobs_id_seq'::regclass);
ALTER TABLE ONLY public.procrastinate_periodic_defers ALTER COLUMN id SET DEFAULT nextval('public.procrastinate_periodic_defers_id_seq'::regclass);
INSERT INTO public.alembic_version VALUES ('0001');
INSERT INTO public.api_version VALUES ('0.2.0');
INSERT INTO public.clock VALUES (17);
INSERT INTO public.documents VALUES ('3c8d12a25dd54eac852a1d1a7c4c6b39', '{"case":"174a6785507f27015a6fee2405a88820","suite":null,"group":null,"name":null,"tags":[],"id":"3c8d12a25dd54eac852a1d1a7c4c6b39","status":"passed","summary":"44 trials passed, using at most 0% of the bound","op":"relu","shape":[3],"dtype":"float32","language":"c","labels":{"commit":"abc"},"seed":10204675147173,"created_at":"2027-01-02T14:54:45.128135Z","finished_at":"2027-01-02T14:54:45.202960Z","findings":[],"notes":[],"reference_line":null,"tensors":{"x":{"min":-0.6967030763626099,"max":-0.12494152784347534,"mean":-0.3760414520899455,"std":0.23854690618290056,"nan_count":0,"inf_count":0,"shape":[3],"dtype":"float32","role":"input","reference":null,"errors":null},"out":{"min":0.0,"max":0.0,"mean":0.0,"std":0.0,"nan_count":0,"inf_count":0,"shape":[3],"dtype":"float32","role":"output","reference":{"min":0.0,"max":0.0,"mean":0.0,"std":0.0,"nan_count":0,"inf_count":0},"errors":{"max_abs":0.0,"max_rel":0.0,"max_ulp":0.0,"bound_used":0.0,"not_judged":0,"histogram":[{"up_to":0.015625,"count":3},{"up_to":0.0625,"count":0},{"up_to":0.25,"count":0},{"up_to":0.5,"count":0},{"up_to":1.0,"count":0},{"up_to":2.0,"count":0},{"up_to":16.0,"count":0},{"up_to":256.0,"count":0},{"up_to":"Infinity","count":0}]}}},"trials":[{"name":"typical","shape":[3],"passed":true,"bound_used":0.0,"not_judged":0,"decisive":false},{"name":"wide","shape":[3],"passed":true,"bound_used":0.0,"not_judged":0,"decisive":false},{"name":"wide_2","shape":[3],"passed":true,"bound_used":0.0,"not_judged":0,"decisive":false},{"name":"wide_3","shape":[3],"passed":true,"bound_used":0.0,"not_judged":0,"decisive":true},{"name":"wide_4","shape":[3],"passed":true,"bound_used":0.0,"not_judged":0,"decisive":true},{"name":"wide_5","shape":[3],"passed":true,"bound_used":0.0,"not_judged":0,"decisive":true},{"name":"wide_6","shape":[3],"passed":true,"bound_used":0.0,"not_judged":0,"decisive":true},{"name":"wide_7","shape":[3],"passed":true,"bound_used":0.0,"not_judged":0,"decisive":true},{"name":"wide_8","shape":[3],"passed":true,"bound_used":0.0,"not_judged":0,"decisive":true},{"name":"wide_9","shape":[3],"passed":true,"bound_used":0.0,"not_judged":0,"decisive":true},{"name":"wide_10","shape":[3],"passed":true,"bound_used":0.0,"not_judged":0,"decisive":true},{"name":"wide_11","shape":[3],"passed":true,"bound_used":0.0,"not_judged":0,"decisive":true},{"name":"wide_12","shape":[3],"passed":true,"bound_used":0.0,"not_judged":0,"decisive":true},{"name":"wide_13","shape":[3],"passed":true,"bound_used":0.0,"not_judged":0,"decisive":true},{"name":"wide_14","shape":[3],"passed":true,"bound_used":0.0,"not_judged":0,"decisive":true},{"name":"wide_15","shape":[3],"passed":true,"bound_used":0.0,"not_judged":0,"decisive":true},{"name":"wide_16","shape":[3],"passed":true,"bound_used":0.0,"not_judged":0,"decisive":true},{"name":"wide_17","shape":[3],"passed":true,"bound_used":0.0,"not_judged":0,"decisive":true},{"name":"wide_18","shape":[3],"passed":true,"bound_used":0.0,"not_judged":0,"decisive":true},{"name":"wide_19","shape":[3],"passed":true,"bound_used":0.0,"not_judged":0,"decisive":true},{"name":"wide_20","shape":[3],"passed":true,"bound_used":0.0,"not_judged":0,"decisive":true},{"name":"wide_21","shape":[3],"passed":true,"bound_used":0.0,"not_judged":0,"decisive":true},{"name":"wide_22","shape":[3],"passed":true,"bound_used":0.0,"not_judged":0,"decisive":false},{"name":"wide_23","shape":[3],"passed":true,"bound_used":0.0,"not_judged":0,"decisive":true},{"name":"wide_24","shape":[3],"passed":true,"bound_used":0.0,"not_judged":0,"decisive":true},{"name":"wide_25","shape":[3],"passed":true,"bound_used":0.0,"not_judged":0,"decisive":true},{"name":"wide_26","shape":[3],"passed":true,"bound_used":0.0,"not_judged":0,"decisive":true},{"name":"wide_27","shape":[3],"passed":true,"bound_used":0.0,"not_judged":0,"decisive":true},{"name":"wide_28","shape":[3],"passed":true,"bound_used":0.0,"not_judged":0,"decisive":true},{"name":"wide_29","shape":[3],"passed":true,"bound_used":0.0,"not_judged":0,"decisive":true},{"name":"wide_30","shape":[3],"passed":true,"bound_used":0.0,"not_judged":0,"decisive":false},{"name":"wide_31","shape":[3],"passed":true,"bound_used":0.0,"not_judged":0,"decisive":true},{"name":"wide_32","shape":[3],"passed":true,"bound_used":0.0,"not_judged":0,"decisive":true},{"name":"scales","shape":[3],"passed":true,"bound_used":0.0,"not_judged":0,"decisive":true},{"name":"scales_2","shape":[3],"passed":true,"bound_used":0.0,"not_judged":0,"decisive":true},{"name":"scales_3","shape":[3],"passed":true,"bound_used":0.0,"not_judged":0,"decisive":true},{"name":"scales_4","shape":[3],"passed":true,"bound_used":0.0,"not_judged":0,"decisive":true},{"name":"scales_5","shape":[3],"passed":true,"bound_used":0.0,"not_judged":0,"decisive":true},{"name":"sparse_integers","shape":[3],"passed":true,"bound_used":0.0,"not_judged":0,"decisive":false},{"name":"special_values","shape":[3],"passed":true,"bound_used":0.0,"not_judged":0,"decisive":false},{"name":"special_values_2","shape":[3],"passed":true,"bound_used":0.0,"not_judged":0,"decisive":true},{"name":"special_values_3","shape":[3],"passed":true,"bound_used":0.0,"not_judged":0,"decisive":true},{"name":"special_values_4","shape":[3],"passed":true,"bound_used":0.0,"not_judged":0,"decisive":true},{"name":"special_values_5","shape":[3],"passed":true,"bound_used":0.0,"not_judged":0,"decisive":true}],"smallest_failing":null,"build":{"language":"c","compiler":"cc (Debian 12.2.0-14+deb12u1) 12.2.0 for x86_64","flags":["-O2","-fPIC","-shared","-pipe","-fno-use-linker-plugin","-fdiagnostics-color=never","-I."],"cached":false,"log":"","generated_source":null},"timing":null,"tuning":null,"stdout":"","stderr":"","device":"cpu: AMD EPYC","sandbox":"on","timings_ms":{"inputs":3.748,"build":41.693,"launch":3.707,"judge":2.742,"total":52.874},"attrs":{},"precision":"float32","reproducer":null,"passed":true}', '{"op":"relu","shape":[3],"kernel":{"source":"\n#include <math.h>\n#include <stdint.h>\n#include <stdio.h>\n#include <stdlib.h>\n#include <string.h>\nvoid kernel(float *x, float *out, int64_t n) {\nfor (int64_t i = 0; i < n; i++) out[i] = x[i] < 0 ? 0 : x[i];\n}\n","args":["x","out","int64:x.size"]},"seed":10204675147173,"labels":{"commit":"abc"}}');
INSERT INTO public.documents VALUES ('646e6443e7664c46b5da01c52c4be218', '{"case":"174a6785507f27015a6fee2405a88820","suite":null,"group":null,"name":null,"tags":[],"id":"646e6443e7664c46b5da01c52c4be218","status":"failed","summary":"out: all 3 elements were never written","op":"relu","shape":[3],"dtype":"float32","language":"c","labels":{},"seed":75282013716695,"created_at":"2027-01-02T14:54:45.212542Z","finished_at":"2027-01-02T14:54:45.266146Z","findings":[{"kind":"unwritten_output","message":"out: all 3 elements were never written","tensor":"out","trial":"typical","count":3,"where":null,"what":null,"accepted_with":null,"worst":[],"error_map":{"rows":1,"columns":3,"cells":[[1.0,1.0,1.0]]},"access":null,"offset":null,"signal":null,"line":null}],"notes":[],"reference_line":null,"tensors":{"x":{"min":-1.9156724214553833,"max":1.8935730457305908,"mean":-0.15222492814064026,"std":1.5678816075035942,"nan_count":0,"inf_count":0,"shape":[3],"dtype":"float32","role":"input","reference":null,"errors":null},"out":{"min":null,"max":null,"mean":null,"std":null,"nan_count":3,"inf_count":0,"shape":[3],"dtype":"float32","role":"output","reference":{"min":0.0,"max":1.8935730457305908,"mean":0.6311910152435303,"std":0.8926388942054435,"nan_count":0,"inf_count":0},"errors":{"max_abs":0.0,"max_rel":0.0,"max_ulp":0.0,"bound_used":"Infinity","not_judged":0,"histogram":[{"up_to":0.015625,"count":0},{"up_to":0.0625,"count":0},{"up_to":0.25,"count":0},{"up_to":0.5,"count":0},{"up_to":1.0,"count":0},{"up_to":2.0,"count":0},{"up_to":16.0,"count":0},{"up_to":256.0,"count":0},{"up_to":"Infinity","count":3}]}}},"trials":[{"name":"typical","shape":[3],"passed":false,"bound_used":"Infinity","not_judged":0,"decisive":true}],"smallest_failing":null,"build":{"language":"c","compiler":"cc (Debian 12.2.0-14+deb12u1) 12.2.0 for x86_64","flags":["-O2","-fPIC","-shared","-pipe","-fno-use-linker-plugin","-fdiagnostics-color=never","-I."],"cached":false,"log":"","generated_source":null},"timing":null,"tuning":null,"stdout":"","stderr":"","device":"cpu: AMD EPYC","sandbox":"on","timings_ms":{"inputs":0.623,"build":39.083,"launch":0.469,"judge":0.708,"total":42.987},"attrs":{},"precision":"float32","reproducer":"/results/646e6443e7664c46b5da01c52c4be218/reproducer","passed":false}', '{"op":"relu","shape":[3],"kernel":{"source":"\n#include <math.h>\n#include <stdint.h>\n#include <stdio.h>\n#include <stdlib.h>\n#include <string.h>\nvoid kernel(float *x, float *out, int64_t n) {\n\n}\n","args":["x","out","int64:x.size"]},"seed":75282013716695}');
INSERT INTO public.documents VALUES ('999f4b72c2fd4244af337e3bf7f8da7c', '{"case":"c7baa6ff882cca0b0176ec6460d23e95","suite":null,"group":null,"name":null,"tags":[],"id":"999f4b72c2fd4244af337e3bf7f8da7c","status":"passed","summary":"43 trials passed, using at most 0% of the bound","op":"reference","shape":[3],"dtype":"float32","language":"c","labels":{},"seed":108857884272476,"created_at":"2027-01-02T14:54:45.319753Z","finished_at":"2027-01-02T14:54:45.955855Z","findings":[],"notes":[],"reference_line":null,"tensors":{"x":{"min":-1.4980462789535522,"max":0.20771214365959167,"mean":-0.45361071328322095,"std":0.7472101265241359,"nan_count":0,"inf_count":0,"shape":[3],"dtype":"float32","role":"input","reference":null,"errors":null},"out":{"min":0.0,"max":0.20771214365959167,"mean":0.06923738121986389,"std":0.09791644354432774,"nan_count":0,"inf_count":0,"shape":[3],"dtype":"float32","role":"output","reference":{"min":-0.0,"max":0.20771214365959167,"mean":0.06923738121986389,"std":0.09791644354432774,"nan_count":0,"inf_count":0},"errors":{"max_abs":0.0,"max_rel":0.0,"max_ulp":0.0,"bound_used":0.0,"not_judged":0,"histogram":[{"up_to":0.015625,"count":3},{"up_to":0.0625,"count":0},{"up_to":0.25,"count":0},{"up_to":0.5,"count":0},{"up_to":1.0,"count":0},{"up_to":2.0,"count":0},{"up_to":16.0,"count":0},{"up_to":256.0,"count":0},{"up_to":"Infinity","count":0}]}}},"trials":[{"name":"typical","shape":[3],"passed":true,"bound_used":0.0,"not_judged":0,"decisive":true},{"name":"wide","shape":[3],"passed":true,"bound_used":0.0,"not_judged":0,"decisive":false},{"name":"wide_2","shape":[3],"passed":true,"bound_used":0.0,"not_judged":0,"decisive":true},{"name":"wide_3","shape":[3],"passed":true,"bound_used":0.0,"not_judged":0,"decisive":true},{"name":"wide_4","shape":[3],"passed":true,"bound_used":0.0,"not_judged":0,"decisive":true},{"name":"wide_5","shape":[3],"passed":true,"bound_used":0.0,"not_judged":0,"decisive":true},{"name":"wide_6","shape":[3],"passed":true,"bound_used":0.0,"not_judged":0,"decisive":true},{"name":"wide_7","shape":[3],"passed":true,"bound_used":0.0,"not_judged":0,"decisive":true},{"name":"wide_8","shape":[3],"passed":true,"bound_used":0.0,"not_judged":0,"decisive":true},{"name":"wide_9","shape":[3],"passed":true,"bound_used":0.0,"not_judged":0,"decisive":true},{"name":"wide_10","shape":[3],"passed":true,"bound_used":0.0,"not_judged":0,"decisive":true},{"name":"wide_11","shape":[3],"passed":true,"bound_used":0.0,"not_judged":0,"decisive":true},{"name":"wide_12","shape":[3],"passed":true,"bound_used":0.0,"not_judged":0,"decisive":true},{"name":"wide_13","shape":[3],"passed":true,"bound_used":0.0,"not_judged":0,"decisive":true},{"name":"wide_14","shape":[3],"passed":true,"bound_used":0.0,"not_judged":0,"decisive":true},{"name":"wide_15","shape":[3],"passed":true,"bound_used":0.0,"not_judged":0,"decisive":true},{"name":"wide_16","shape":[3],"passed":true,"bound_used":0.0,"not_judged":0,"decisive":false},{"name":"wide_17","shape":[3],"passed":true,"bound_used":0.0,"not_judged":0,"decisive":true},{"name":"wide_18","shape":[3],"passed":true,"bound_used":0.0,"not_judged":0,"decisive":true},{"name":"wide_19","shape":[3],"passed":true,"bound_used":0.0,"not_judged":0,"decisive":false},{"name":"wide_20","shape":[3],"passed":true,"bound_used":0.0,"not_judged":0,"decisive":true},{"name":"wide_21","shape":[3],"passed":true,"bound_used":0.0,"not_judged":0,"decisive":true},{"name":"wide_22","shape":[3],"passed":true,"bound_used":0.0,"not_judged":0,"decisive":true},{"name":"wide_23","shape":[3],"passed":true,"bound_used":0.0,"not_judged":0,"decisive":true},{"name":"wide_24","shape":[3],"passed":true,"bound_used":0.0,"not_judged":0,"decisive":true},{"name":"wide_25","shape":[3],"passed":true,"bound_used":0.0,"not_judged":0,"decisive":true},{"name":"wide_26","shape":[3],"passed":true,"bound_used":0.0,"not_judged":0,"decisive":false},{"name":"wide_27","shape":[3],"passed":true,"bound_used":0.0,"not_judged":0,"decisive":true},{"name":"wide_28","shape":[3],"passed":true,"bound_used":0.0,"not_judged":0,"decisive":false},{"name":"wide_29","shape":[3],"passed":true,"bound_used":0.0,"not_judged":0,"decisive":true},{"name":"wide_30","shape":[3],"passed":true,"bound_used":0.0,"not_judged":0,"decisive":true},{"name":"wide_31","shape":[3],"passed":true,"bound_used":0.0,"not_judged":0,"decisive":true},{"name":"wide_32","shape":[3],"passed":true,"bound_used":0.0,"not_judged":0,"decisive":true},{"name":"scales","shape":[3],"passed":true,"bound_used":0.0,"not_judged":0,"decisive":true},{"name":"scales_2","shape":[3],"passed":true,"bound_used":0.0,"not_judged":0,"decisive":true},{"name":"scales_3","shape":[3],"passed":true,"bound_used":0.0,"not_judged":0,"decisive":true},{"name":"scales_4","shape":[3],"passed":true,"bound_used":0.0,"not_judged":0,"decisive":true},{"name":"scales_5","shape":[3],"passed":true,"bound_used":0.0,"not_judged":0,"decisive":true},{"name":"sparse_integers","shape":[3],"passed":true,"bound_used":0.0,"not_judged":0,"decisive":false},{"name":"edge_values","shape":[3],"passed":true,"bound_used":0.0,"not_judged":0,"decisive":true},{"name":"edge_values_2","shape":[3],"passed":true,"bound_used":0.0,"not_judged":0,"decisive":true},{"name":"edge_values_3","shape":[3],"passed":true,"bound_used":0.0,"not_judged":0,"decisive":true},{"name":"edge_values_4","shape":[3],"passed":true,"bound_used":0.0,"not_judged":0,"decisive":true}],"smallest_failing":null,"build":{"language":"c","compiler":"cc (Debian 12.2.0-14+deb12u1) 12.2.0 for x86_64","flags":["-O2","-fPIC","-shared","-pipe","-fno-use-linker-plugin","-fdiagnostics-color=never","-I."],"cached":true,"log":"","generated_source":null},"timing":null,"tuning":null,"stdout":"","stderr":"","device":"cpu: AMD EPYC","sandbox":"on","timings_ms":{"inputs":1.95,"launch":4.183,"judge":8.859,"total":16.646},"attrs":{"table":{"0":0,"1":0,"2":0,"3":0,"4":0,"5":0,"6":0,"7":0,"8":0,"9":0,"10":0,"11":0,"12":0,"13":0,"14":0,"15":0,"16":0,"17":0,"18":0,"19":0,"20":0,"21":0,"22":0,"23":0,"24":0,"25":0,"26":0,"27":0,"28":0,"29":0,"30":0,"31":0,"32":0,"33":0,"34":0,"35":0,"36":0,"37":0,"38":0,"39":0,"40":0,"41":0,"42":0,"43":0,"44":0,"45":0,"46":0,"47":0,"48":0,"49":0,"50":0,"51":0,"52":0,"53":0,"54":0,"55":0,"56":0,"57":0,"58":0,"59":0,"60":0,"61":0,"62":0,"63":0,"64":0,"65":0,"66":0,"67":0,"68":0,"69":0,"70":0,"71":0,"72":0,"73":0,"74":0,"75":0,"76":0,"77":0,"78":0,"79":0,"80":0,"81":0,"82":0,"83":0,"84":0,"85":0,"86":0,"87":0,"88":0,"89":0,"90":0,"91":0,"92":0,"93":0,"94":0,"95":0,"96":0,"97":0,"98":0,"99":0,"100":0,"101":0,"102":0,"103":0,"104":0,"105":0,"106":0,"107":0,"108":0,"109":0,"110":0,"111":0,"112":0,"113":0,"114":0,"115":0,"116":0,"117":0,"118":0,"119":0,"120":0,"121":0,"122":0,"123":0,"124":0,"125":0,"126":0,"127":0,"128":0,"129":0,"130":0,"131":0,"132":0,"133":0,"134":0,"135":0,"136":0,"137":0,"138":0,"139":0,"140":0,"141":0,"142":0,"143":0,"144":0,"145":0,"146":0,"147":0,"148":0,"149":0,"150":0,"151":0,"152":0,"153":0,"154":0,"155":0,"156":0,"157":0,"158":0,"159":0,"160":0,"161":0,"162":0,"163":0,"164":0,"165":0,"166":0,"167":0,"168":0,"169":0,"170":0,"171":0,"172":0,"173":0,"174":0,"175":0,"176":0,"177":0,"178":0,"179":0,"180":0,"181":0,"182":0,"183":0,"184":0,"185":0,"186":0,"187":0,"188":0,"189":0,"190":0,"191":0,"192":0,"193":0,"194":0,"195":0,"196":0,"197":0,"198":0,"199":0,"200":0,"201":0,"202":0,"203":0,"204":0,"205":0,"206":0,"207":0,"208":0,"209":0,"210":0,"211":0,"212":0,"213":0,"214":0,"215":0,"216":0,"217":0,"218":0,"219":0,"220":0,"221":0,"222":0,"223":0,"224":0,"225":0,"226":0,"227":0,"228":0,"229":0,"230":0,"231":0,"232":0,"233":0,"234":0,"235":0,"236":0,"237":0,"238":0,"239":0,"240":0,"241":0,"242":0,"243":0,"244":0,"245":0,"246":0,"247":0,"248":0,"249":0,"250":0,"251":0,"252":0,"253":0,"254":0,"255":0,"256":0,"257":0,"258":0,"259":0,"260":0,"261":0,"262":0,"263":0,"264":0,"265":0,"266":0,"267":0,"268":0,"269":0,"270":0,"271":0,"272":0,"273":0,"274":0,"275":0,"276":0,"277":0,"278":0,"279":0,"280":0,"281":0,"282":0,"283":0,"284":0,"285":0,"286":0,"287":0,"288":0,"289":0,"290":0,"291":0,"292":0,"293":0,"294":0,"295":0,"296":0,"297":0,"298":0,"299":0,"300":0,"301":0,"302":0,"303":0,"304":0,"305":0,"306":0,"307":0,"308":0,"309":0,"310":0,"311":0,"312":0,"313":0,"314":0,"315":0,"316":0,"317":0,"318":0,"319":0,"320":0,"321":0,"322":0,"323":0,"324":0,"325":0,"326":0,"327":0,"328":0,"329":0,"330":0,"331":0,"332":0,"333":0,"334":0,"335":0,"336":0,"337":0,"338":0,"339":0,"340":0,"341":0,"342":0,"343":0,"344":0,"345":0,"346":0,"347":0,"348":0,"349":0,"350":0,"351":0,"352":0,"353":0,"354":0,"355":0,"356":0,"357":0,"358":0,"359":0,"360":0,"361":0,"362":0,"363":0,"364":0,"365":0,"366":0,"367":0,"368":0,"369":0,"370":0,"371":0,"372":0,"373":0,"374":0,"375":0,"376":0,"377":0,"378":0,"379":0,"380":0,"381":0,"382":0,"383":0,"384":0,"385":0,"386":0,"387":0,"388":0,"389":0,"390":0,"391":0,"392":0,"393":0,"394":0,"395":0,"396":0,"397":0,"398":0,"399":0,"400":0,"401":0,"402":0,"403":0,"404":0,"405":0,"406":0,"407":0,"408":0,"409":0,"410":0,"411":0,"412":0,"413":0,"414":0,"415":0,"416":0,"417":0,"418":0,"419":0,"420":0,"421":0,"422":0,"423":0,"424":0,"425":0,"426":0,"427":0,"428":0,"429":0,"430":0,"431":0,"432":0,"433":0,"434":0,"435":0,"436":0,"437":0,"438":0,"439":0,"440":0,"441":0,"442":0,"443":0,"444":0,"445":0,"446":0,"447":0,"448":0,"449":0,"450":0,"451":0,"452":0,"453":0,"454":0,"455":0,"456":0,"457":0,"458":0,"459":0,"460":0,"461":0,"462":0,"463":0,"464":0,"465":0,"466":0,"467":0,"468":0,"469":0,"470":0,"471":0,"472":0,"473":0,"474":0,"475":0,"476":0,"477":0,"478":0,"479":0,"480":0,"481":0,"482":0,"483":0,"484":0,"485":0,"486":0,"487":0,"488":0,"489":0,"490":0,"491":0,"492":0,"493":0,"494":0,"495":0,"496":0,"497":0,"498":0,"499":0,"500":0,"501":0,"502":0,"503":0,"504":0,"505":0,"506":0,"507":0,"508":0,"509":0,"510":0,"511":0,"512":0,"513":0,"514":0,"515":0,"516":0,"517":0,"518":0,"519":0,"520":0,"521":0,"522":0,"523":0,"524":0,"525":0,"526":0,"527":0,"528":0,"529":0,"530":0,"531":0,"532":0,"533":0,"534":0,"535":0,"536":0,"537":0,"538":0,"539":0,"540":0,"541":0,"542":0,"543":0,"544":0,"545":0,"546":0,"547":0,"548":0,"549":0,"550":0,"551":0,"552":0,"553":0,"554":0,"555":0,"556":0,"557":0,"558":0,"559":0,"560":0,"561":0,"562":0,"563":0,"564":0,"565":0,"566":0,"567":0,"568":0,"569":0,"570":0,"571":0,"572":0,"573":0,"574":0,"575":0,"576":0,"577":0,"578":0,"579":0,"580":0,"581":0,"582":0,"583":0,"584":0,"585":0,"586":0,"587":0,"588":0,"589":0,"590":0,"591":0,"592":0,"593":0,"594":0,"595":0,"596":0,"597":0,"598":0,"599":0,"600":0,"601":0,"602":0,"603":0,"604":0,"605":0,"606":0,"607":0,"608":0,"609":0,"610":0,"611":0,"612":0,"613":0,"614":0,"615":0,"616":0,"617":0,"618":0,"619":0,"620":0,"621":0,"622":0,"623":0,"624":0,"625":0,"626":0,"627":0,"628":0,"629":0,"630":0,"631":0,"632":0,"633":0,"634":0,"635":0,"636":0,"637":0,"638":0,"639":0,"640":0,"641":0,"642":0,"643":0,"644":0,"645":0,"646":0,"647":0,"648":0,"649":0,"650":0,"651":0,"652":0,"653":0,"654":0,"655":0,"656":0,"657":0,"658":0,"659":0,"660":0,"661":0,"662":0,"663":0,"664":0,"665":0,"666":0,"667":0,"668":0,"669":0,"670":0,"671":0,"672":0,"673":0,"674":0,"675":0,"676":0,"677":0,"678":0,"679":0,"680":0,"681":0,"682":0,"683":0,"684":0,"685":0,"686":0,"687":0,"688":0,"689":0,"690":0,"691":0,"692":0,"693":0,"694":0,"695":0,"696":0,"697":0,"698":0,"699":0,"700":0,"701":0,"702":0,"703":0,"704":0,"705":0,"706":0,"707":0,"708":0,"709":0,"710":0,"711":0,"712":0,"713":0,"714":0,"715":0,"716":0,"717":0,"718":0,"719":0,"720":0,"721":0,"722":0,"723":0,"724":0,"725":0,"726":0,"727":0,"728":0,"729":0,"730":0,"731":0,"732":0,"733":0,"734":0,"735":0,"736":0,"737":0,"738":0,"739":0,"740":0,"741":0,"742":0,"743":0,"744":0,"745":0,"746":0,"747":0,"748":0,"749":0,"750":0,"751":0,"752":0,"753":0,"754":0,"755":0,"756":0,"757":0,"758":0,"759":0,"760":0,"761":0,"762":0,"763":0,"764":0,"765":0,"766":0,"767":0,"768":0,"769":0,"770":0,"771":0,"772":0,"773":0,"774":0,"775":0,"776":0,"777":0,"778":0,"779":0,"780":0,"781":0,"782":0,"783":0,"784":0,"785":0,"786":0,"787":0,"788":0,"789":0,"790":0,"791":0,"792":0,"793":0,"794":0,"795":0,"796":0,"797":0,"798":0,"799":0,"800":0,"801":0,"802":0,"803":0,"804":0,"805":0,"806":0,"807":0,"808":0,"809":0,"810":0,"811":0,"812":0,"813":0,"814":0,"815":0,"816":0,"817":0,"818":0,"819":0,"820":0,"821":0,"822":0,"823":0,"824":0,"825":0,"826":0,"827":0,"828":0,"829":0,"830":0,"831":0,"832":0,"833":0,"834":0,"835":0,"836":0,"837":0,"838":0,"839":0,"840":0,"841":0,"842":0,"843":0,"844":0,"845":0,"846":0,"847":0,"848":0,"849":0,"850":0,"851":0,"852":0,"853":0,"854":0,"855":0,"856":0,"857":0,"858":0,"859":0,"860":0,"861":0,"862":0,"863":0,"864":0,"865":0,"866":0,"867":0,"868":0,"869":0,"870":0,"871":0,"872":0,"873":0,"874":0,"875":0,"876":0,"877":0,"878":0,"879":0,"880":0,"881":0,"882":0,"883":0,"884":0,"885":0,"886":0,"887":0,"888":0,"889":0,"890":0,"891":0,"892":0,"893":0,"894":0,"895":0,"896":0,"897":0,"898":0,"899":0,"900":0,"901":0,"902":0,"903":0,"904":0,"905":0,"906":0,"907":0,"908":0,"909":0,"910":0,"911":0,"912":0,"913":0,"914":0,"915":0,"916":0,"917":0,"918":0,"919":0,"920":0,"921":0,"922":0,"923":0,"924":0,"925":0,"926":0,"927":0,"928":0,"929":0,"930":0,"931":0,"932":0,"933":0,"934":0,"935":0,"936":0,"937":0,"938":0,"939":0,"940":0,"941":0,"942":0,"943":0,"944":0,"945":0,"946":0,"947":0,"948":0,"949":0,"950":0,"951":0,"952":0,"953":0,"954":0,"955":0,"956":0,"957":0,"958":0,"959":0,"960":0,"961":0,"962":0,"963":0,"964":0,"965":0,"966":0,"967":0,"968":0,"969":0,"970":0,"971":0,"972":0,"973":0,"974":0,"975":0,"976":0,"977":0,"978":0,"979":0,"980":0,"981":0,"982":0,"983":0,"984":0,"985":0,"986":0,"987":0,"988":0,"989":0,"990":0,"991":0,"992":0,"993":0,"994":0,"995":0,"996":0,"997":0,"998":0,"999":0,"1000":0,"1001":0,"1002":0,"1003":0,"1004":0,"1005":0,"1006":0,"1007":0,"1008":0,"1009":0,"1010":0,"1011":0,"1012":0,"1013":0,"1014":0,"1015":0,"1016":0,"1017":0,"1018":0,"1019":0,"1020":0,"1021":0,"1022":0,"1023":0,"1024":0}},"precision":"float32","reproducer":null,"passed":true}', '{"reference":{"source":"def reference(x, table): return x * (x > 0)"},"shape":[3],"attrs":{"table":{"0":0,"1":0,"2":0,"3":0,"4":0,"5":0,"6":0,"7":0,"8":0,"9":0,"10":0,"11":0,"12":0,"13":0,"14":0,"15":0,"16":0,"17":0,"18":0,"19":0,"20":0,"21":0,"22":0,"23":0,"24":0,"25":0,"26":0,"27":0,"28":0,"29":0,"30":0,"31":0,"32":0,"33":0,"34":0,"35":0,"36":0,"37":0,"38":0,"39":0,"40":0,"41":0,"42":0,"43":0,"44":0,"45":0,"46":0,"47":0,"48":0,"49":0,"50":0,"51":0,"52":0,"53":0,"54":0,"55":0,"56":0,"57":0,"58":0,"59":0,"60":0,"61":0,"62":0,"63":0,"64":0,"65":0,"66":0,"67":0,"68":0,"69":0,"70":0,"71":0,"72":0,"73":0,"74":0,"75":0,"76":0,"77":0,"78":0,"79":0,"80":0,"81":0,"82":0,"83":0,"84":0,"85":0,"86":0,"87":0,"88":0,"89":0,"90":0,"91":0,"92":0,"93":0,"94":0,"95":0,"96":0,"97":0,"98":0,"99":0,"100":0,"101":0,"102":0,"103":0,"104":0,"105":0,"106":0,"107":0,"108":0,"109":0,"110":0,"111":0,"112":0,"113":0,"114":0,"115":0,"116":0,"117":0,"118":0,"119":0,"120":0,"121":0,"122":0,"123":0,"124":0,"125":0,"126":0,"127":0,"128":0,"129":0,"130":0,"131":0,"132":0,"133":0,"134":0,"135":0,"136":0,"137":0,"138":0,"139":0,"140":0,"141":0,"142":0,"143":0,"144":0,"145":0,"146":0,"147":0,"148":0,"149":0,"150":0,"151":0,"152":0,"153":0,"154":0,"155":0,"156":0,"157":0,"158":0,"159":0,"160":0,"161":0,"162":0,"163":0,"164":0,"165":0,"166":0,"167":0,"168":0,"169":0,"170":0,"171":0,"172":0,"173":0,"174":0,"175":0,"176":0,"177":0,"178":0,"179":0,"180":0,"181":0,"182":0,"183":0,"184":0,"185":0,"186":0,"187":0,"188":0,"189":0,"190":0,"191":0,"192":0,"193":0,"194":0,"195":0,"196":0,"197":0,"198":0,"199":0,"200":0,"201":0,"202":0,"203":0,"204":0,"205":0,"206":0,"207":0,"208":0,"209":0,"210":0,"211":0,"212":0,"213":0,"214":0,"215":0,"216":0,"217":0,"218":0,"219":0,"220":0,"221":0,"222":0,"223":0,"224":0,"225":0,"226":0,"227":0,"228":0,"229":0,"230":0,"231":0,"232":0,"233":0,"234":0,"235":0,"236":0,"237":0,"238":0,"239":0,"240":0,"241":0,"242":0,"243":0,"244":0,"245":0,"246":0,"247":0,"248":0,"249":0,"250":0,"251":0,"252":0,"253":0,"254":0,"255":0,"256":0,"257":0,"258":0,"259":0,"260":0,"261":0,"262":0,"263":0,"264":0,"265":0,"266":0,"267":0,"268":0,"269":0,"270":0,"271":0,"272":0,"273":0,"274":0,"275":0,"276":0,"277":0,"278":0,"279":0,"280":0,"281":0,"282":0,"283":0,"284":0,"285":0,"286":0,"287":0,"288":0,"289":0,"290":0,"291":0,"292":0,"293":0,"294":0,"295":0,"296":0,"297":0,"298":0,"299":0,"300":0,"301":0,"302":0,"303":0,"304":0,"305":0,"306":0,"307":0,"308":0,"309":0,"310":0,"311":0,"312":0,"313":0,"314":0,"315":0,"316":0,"317":0,"318":0,"319":0,"320":0,"321":0,"322":0,"323":0,"324":0,"325":0,"326":0,"327":0,"328":0,"329":0,"330":0,"331":0,"332":0,"333":0,"334":0,"335":0,"336":0,"337":0,"338":0,"339":0,"340":0,"341":0,"342":0,"343":0,"344":0,"345":0,"346":0,"347":0,"348":0,"349":0,"350":0,"351":0,"352":0,"353":0,"354":0,"355":0,"356":0,"357":0,"358":0,"359":0,"360":0,"361":0,"362":0,"363":0,"364":0,"365":0,"366":0,"367":0,"368":0,"369":0,"370":0,"371":0,"372":0,"373":0,"374":0,"375":0,"376":0,"377":0,"378":0,"379":0,"380":0,"381":0,"382":0,"383":0,"384":0,"385":0,"386":0,"387":0,"388":0,"389":0,"390":0,"391":0,"392":0,"393":0,"394":0,"395":0,"396":0,"397":0,"398":0,"399":0,"400":0,"401":0,"402":0,"403":0,"404":0,"405":0,"406":0,"407":0,"408":0,"409":0,"410":0,"411":0,"412":0,"413":0,"414":0,"415":0,"416":0,"417":0,"418":0,"419":0,"420":0,"421":0,"422":0,"423":0,"424":0,"425":0,"426":0,"427":0,"428":0,"429":0,"430":0,"431":0,"432":0,"433":0,"434":0,"435":0,"436":0,"437":0,"438":0,"439":0,"440":0,"441":0,"442":0,"443":0,"444":0,"445":0,"446":0,"447":0,"448":0,"449":0,"450":0,"451":0,"452":0,"453":0,"454":0,"455":0,"456":0,"457":0,"458":0,"459":0,"460":0,"461":0,"462":0,"463":0,"464":0,"465":0,"466":0,"467":0,"468":0,"469":0,"470":0,"471":0,"472":0,"473":0,"474":0,"475":0,"476":0,"477":0,"478":0,"479":0,"480":0,"481":0,"482":0,"483":0,"484":0,"485":0,"486":0,"487":0,"488":0,"489":0,"490":0,"491":0,"492":0,"493":0,"494":0,"495":0,"496":0,"497":0,"498":0,"499":0,"500":0,"501":0,"502":0,"503":0,"504":0,"505":0,"506":0,"507":0,"508":0,"509":0,"510":0,"511":0,"512":0,"513":0,"514":0,"515":0,"516":0,"517":0,"518":0,"519":0,"520":0,"521":0,"522":0,"523":0,"524":0,"525":0,"526":0,"527":0,"528":0,"529":0,"530":0,"531":0,"532":0,"533":0,"534":0,"535":0,"536":0,"537":0,"538":0,"539":0,"540":0,"541":0,"542":0,"543":0,"544":0,"545":0,"546":0,"547":0,"548":0,"549":0,"550":0,"551":0,"552":0,"553":0,"554":0,"555":0,"556":0,"557":0,"558":0,"559":0,"560":0,"561":0,"562":0,"563":0,"564":0,"565":0,"566":0,"567":0,"568":0,"569":0,"570":0,"571":0,"572":0,"573":0,"574":0,"575":0,"576":0,"577":0,"578":0,"579":0,"580":0,"581":0,"582":0,"583":0,"584":0,"585":0,"586":0,"587":0,"588":0,"589":0,"590":0,"591":0,"592":0,"593":0,"594":0,"595":0,"596":0,"597":0,"598":0,"599":0,"600":0,"601":0,"602":0,"603":0,"604":0,"605":0,"606":0,"607":0,"608":0,"609":0,"610":0,"611":0,"612":0,"613":0,"614":0,"615":0,"616":0,"617":0,"618":0,"619":0,"620":0,"621":0,"622":0,"623":0,"624":0,"625":0,"626":0,"627":0,"628":0,"629":0,"630":0,"631":0,"632":0,"633":0,"634":0,"635":0,"636":0,"637":0,"638":0,"639":0,"640":0,"641":0,"642":0,"643":0,"644":0,"645":0,"646":0,"647":0,"648":0,"649":0,"650":0,"651":0,"652":0,"653":0,"654":0,"655":0,"656":0,"657":0,"658":0,"659":0,"660":0,"661":0,"662":0,"663":0,"664":0,"665":0,"666":0,"667":0,"668":0,"669":0,"670":0,"671":0,"672":0,"673":0,"674":0,"675":0,"676":0,"677":0,"678":0,"679":0,"680":0,"681":0,"682":0,"683":0,"684":0,"685":0,"686":0,"687":0,"688":0,"689":0,"690":0,"691":0,"692":0,"693":0,"694":0,"695":0,"696":0,"697":0,"698":0,"699":0,"700":0,"701":0,"702":0,"703":0,"704":0,"705":0,"706":0,"707":0,"708":0,"709":0,"710":0,"711":0,"712":0,"713":0,"714":0,"715":0,"716":0,"717":0,"718":0,"719":0,"720":0,"721":0,"722":0,"723":0,"724":0,"725":0,"726":0,"727":0,"728":0,"729":0,"730":0,"731":0,"732":0,"733":0,"734":0,"735":0,"736":0,"737":0,"738":0,"739":0,"740":0,"741":0,"742":0,"743":0,"744":0,"745":0,"746":0,"747":0,"748":0,"749":0,"750":0,"751":0,"752":0,"753":0,"754":0,"755":0,"756":0,"757":0,"758":0,"759":0,"760":0,"761":0,"762":0,"763":0,"764":0,"765":0,"766":0,"767":0,"768":0,"769":0,"770":0,"771":0,"772":0,"773":0,"774":0,"775":0,"776":0,"777":0,"778":0,"779":0,"780":0,"781":0,"782":0,"783":0,"784":0,"785":0,"786":0,"787":0,"788":0,"789":0,"790":0,"791":0,"792":0,"793":0,"794":0,"795":0,"796":0,"797":0,"798":0,"799":0,"800":0,"801":0,"802":0,"803":0,"804":0,"805":0,"806":0,"807":0,"808":0,"809":0,"810":0,"811":0,"812":0,"813":0,"814":0,"815":0,"816":0,"817":0,"818":0,"819":0,"820":0,"821":0,"822":0,"823":0,"824":0,"825":0,"826":0,"827":0,"828":0,"829":0,"830":0,"831":0,"832":0,"833":0,"834":0,"835":0,"836":0,"837":0,"838":0,"839":0,"840":0,"841":0,"842":0,"843":0,"844":0,"845":0,"846":0,"847":0,"848":0,"849":0,"850":0,"851":0,"852":0,"853":0,"854":0,"855":0,"856":0,"857":0,"858":0,"859":0,"860":0,"861":0,"862":0,"863":0,"864":0,"865":0,"866":0,"867":0,"868":0,"869":0,"870":0,"871":0,"872":0,"873":0,"874":0,"875":0,"876":0,"877":0,"878":0,"879":0,"880":0,"881":0,"882":0,"883":0,"884":0,"885":0,"886":0,"887":0,"888":0,"889":0,"890":0,"891":0,"892":0,"893":0,"894":0,"895":0,"896":0,"897":0,"898":0,"899":0,"900":0,"901":0,"902":0,"903":0,"904":0,"905":0,"906":0,"907":0,"908":0,"909":0,"910":0,"911":0,"912":0,"913":0,"914":0,"915":0,"916":0,"917":0,"918":0,"919":0,"920":0,"921":0,"922":0,"923":0,"924":0,"925":0,"926":0,"927":0,"928":0,"929":0,"930":0,"931":0,"932":0,"933":0,"934":0,"935":0,"936":0,"937":0,"938":0,"939":0,"940":0,"941":0,"942":0,"943":0,"944":0,"945":0,"946":0,"947":0,"948":0,"949":0,"950":0,"951":0,"952":0,"953":0,"954":0,"955":0,"956":0,"957":0,"958":0,"959":0,"960":0,"961":0,"962":0,"963":0,"964":0,"965":0,"966":0,"967":0,"968":0,"969":0,"970":0,"971":0,"972":0,"973":0,"974":0,"975":0,"976":0,"977":0,"978":0,"979":0,"980":0,"981":0,"982":0,"983":0,"984":0,"985":0,"986":0,"987":0,"988":0,"989":0,"990":0,"991":0,"992":0,"993":0,"994":0,"995":0,"996":0,"997":0,"998":0,"999":0,"1000":0,"1001":0,"1002":0,"1003":0,"1004":0,"1005":0,"1006":0,"1007":0,"1008":0,"1009":0,"1010":0,"1011":0,"1012":0,"1013":0,"1014":0,"1015":0,"1016":0,"1017":0,"1018":0,"1019":0,"1020":0,"1021":0,"1022":0,"1023":0,"1024":0}},"kernel":{"source":"\n#include <math.h>\n#include <stdint.h>\n#include <stdio.h>\n#include <stdlib.h>\n#include <string.h>\nvoid kernel(float *x, float *out, int64_t n) {\nfor (int64_t i = 0; i < n; i++) out[i] = x[i] < 0 ? 0 : x[i];\n}\n","args":["x","out","int64:x.size"]},"special_values":false,"seed":108857884272476}');
INSERT INTO public.documents VALUES ('e0404a6eac284322b201e53a3491533f', '{"case":"98979a1c146c79b465f3debbae704291","suite":"e5a75fdc25fe419ab9ff4497a70bf466","group":"old","name":"relu 2","tags":[],"id":"e0404a6eac284322b201e53a3491533f","status":"passed","summary":"50 trials passed, using at most 0% of the bound","op":"relu","shape":[2],"dtype":"float32","language":"c","labels":{"branch":"main"},"seed":4569047317039,"created_at":"2027-01-02T14:54:45.967000Z","finished_at":"2027-01-02T14:54:45.993077Z","findings":[],"notes":[],"reference_line":null,"tensors":{"x":{"min":-2.209942102432251,"max":-0.03164161369204521,"mean":-1.120791858062148,"std":1.0891502443701029,"nan_count":0,"inf_count":0,"shape":[2],"dtype":"float32","role":"input","reference":null,"errors":null},"out":{"min":0.0,"max":0.0,"mean":0.0,"std":0.0,"nan_count":0,"inf_count":0,"shape":[2],"dtype":"float32","role":"output","reference":{"min":0.0,"max":0.0,"mean":0.0,"std":0.0,"nan_count":0,"inf_count":0},"errors":{"max_abs":0.0,"max_rel":0.0,"max_ulp":0.0,"bound_used":0.0,"not_judged":0,"histogram":[{"up_to":0.015625,"count":2},{"up_to":0.0625,"count":0},{"up_to":0.25,"count":0},{"up_to":0.5,"count":0},{"up_to":1.0,"count":0},{"up_to":2.0,"count":0},{"up_to":16.0,"count":0},{"up_to":256.0,"count":0},{"up_to":"Infinity","count":0}]}}},"trials":[{"name":"typical","shape":[2],"passed":true,"bound_used":0.0,"not_judged":0,"decisive":false},{"name":"wide","shape":[2],"passed":true,"bound_used":0.0,"not_judged":0,"decisive":false},{"name":"wide_2","shape":[2],"passed":true,"bound_used":0.0,"not_judged":0,"decisive":false},{"name":"wide_3","shape":[2],"passed":true,"bound_used":0.0,"not_judged":0,"decisive":true},{"name":"wide_4","shape":[2],"passed":true,"bound_used":0.0,"not_judged":0,"decisive":true},{"name":"wide_5","shape":[2],"passed":true,"bound_used":0.0,"not_judged":0,"decisive":false},{"name":"wide_6","shape":[2],"passed":true,"bound_used":0.0,"not_judged":0,"decisive":true},{"name":"wide_7","shape":[2],"passed":true,"bound_used":0.0,"not_judged":0,"decisive":true},{"name":"wide_8","shape":[2],"passed":true,"bound_used":0.0,"not_judged":0,"decisive":true},{"name":"wide_9","shape":[2],"passed":true,"bound_used":0.0,"not_judged":0,"decisive":false},{"name":"wide_10","shape":[2],"passed":true,"bound_used":0.0,"not_judged":0,"decisive":true},{"name":"wide_11","shape":[2],"passed":true,"bound_used":0.0,"not_judged":0,"decisive":true},{"name":"wide_12","shape":[2],"passed":true,"bound_used":0.0,"not_judged":0,"decisive":true},{"name":"wide_13","shape":[2],"passed":true,"bound_used":0.0,"not_judged":0,"decisive":false},{"name":"wide_14","shape":[2],"passed":true,"bound_used":0.0,"not_judged":0,"decisive":false},{"name":"wide_15","shape":[2],"passed":true,"bound_used":0.0,"not_judged":0,"decisive":true},{"name":"wide_16","shape":[2],"passed":true,"bound_used":0.0,"not_judged":0,"decisive":true},{"name":"wide_17","shape":[2],"passed":true,"bound_used":0.0,"not_judged":0,"decisive":false},{"name":"wide_18","shape":[2],"passed":true,"bound_used":0.0,"not_judged":0,"decisive":true},{"name":"wide_19","shape":[2],"passed":true,"bound_used":0.0,"not_judged":0,"decisive":true},{"name":"wide_20","shape":[2],"passed":true,"bound_used":0.0,"not_judged":0,"decisive":false},{"name":"wide_21","shape":[2],"passed":true,"bound_used":0.0,"not_judged":0,"decisive":true},{"name":"wide_22","shape":[2],"passed":true,"bound_used":0.0,"not_judged":0,"decisive":false},{"name":"wide_23","shape":[2],"passed":true,"bound_used":0.0,"not_judged":0,"decisive":true},{"name":"wide_24","shape":[2],"passed":true,"bound_used":0.0,"not_judged":0,"decisive":true},{"name":"wide_25","shape":[2],"passed":true,"bound_used":0.0,"not_judged":0,"decisive":true},{"name":"wide_26","shape":[2],"passed":true,"bound_used":0.0,"not_judged":0,"decisive":true},{"name":"wide_27","shape":[2],"passed":true,"bound_used":0.0,"not_judged":0,"decisive":true},{"name":"wide_28","shape":[2],"passed":true,"bound_used":0.0,"not_judged":0,"decisive":true},{"name":"wide_29","shape":[2],"passed":true,"bound_used":0.0,"not_judged":0,"decisive":true},{"name":"wide_30","shape":[2],"passed":true,"bound_used":0.0,"not_judged":0,"decisive":true},{"name":"wide_31","shape":[2],"passed":true,"bound_used":0.0,"not_judged":0,"decisive":false},{"name":"wide_32","shape":[2],"passed":true,"bound_used":0.0,"not_judged":0,"decisive":true},{"name":"scales","shape":[2],"passed":true,"bound_used":0.0,"not_judged":0,"decisive":true},{"name":"scales_2","shape":[2],"passed":true,"bound_used":0.0,"not_judged":0,"decisive":true},{"name":"scales_3","shape":[2],"passed":true,"bound_used":0.0,"not_judged":0,"decisive":true},{"name":"scales_4","shape":[2],"passed":true,"bound_used":0.0,"not_judged":0,"decisive":true},{"name":"scales_5","shape":[2],"passed":true,"bound_used":0.0,"not_judged":0,"decisive":true},{"name":"scales_6","shape":[2],"passed":true,"bound_used":0.0,"not_judged":0,"decisive":true},{"name":"scales_7","shape":[2],"passed":true,"bound_used":0.0,"not_judged":0,"decisive":true},{"name":"scales_8","shape":[2],"passed":true,"bound_used":0.0,"not_judged":0,"decisive":true},{"name":"sparse_integers","shape":[2],"passed":true,"bound_used":0.0,"not_judged":0,"decisive":false},{"name":"special_values","shape":[2],"passed":true,"bound_used":0.0,"not_judged":0,"decisive":false},{"name":"special_values_2","shape":[2],"passed":true,"bound_used":0.0,"not_judged":0,"decisive":false},{"name":"special_values_3","shape":[2],"passed":true,"bound_used":0.0,"not_judged":0,"decisive":true},{"name":"special_values_4","shape":[2],"passed":true,"bound_used":0.0,"not_judged":0,"decisive":false},{"name":"special_values_5","shape":[2],"passed":true,"bound_used":0.0,"not_judged":0,"decisive":true},{"name":"special_values_6","shape":[2],"passed":true,"bound_used":0.0,"not_judged":0,"decisive":false},{"name":"special_values_7","shape":[2],"passed":true,"bound_used":0.0,"not_judged":0,"decisive":false},{"name":"special_values_8","shape":[2],"passed":true,"bound_used":0.0,"not_judged":0,"decisive":false}],"smallest_failing":null,"build":{"language":"c","compiler":"cc (Debian 12.2.0-14+deb12u1) 12.2.0 for x86_64","flags":["-O2","-fPIC","-shared","-pipe","-fno-use-linker-plugin","-fdiagnostics-color=never","-I."],"cached":true,"log":"","generated_source":null},"timing":null,"tuning":null,"stdout":"","stderr":"","device":"cpu: AMD EPYC","sandbox":"on","timings_ms":{"inputs":2.437,"launch":4.421,"judge":3.519,"total":13.225},"attrs":{},"precision":"float32","reproducer":null,"passed":true}', '{"op":"relu","shape":[2],"kernel":{"source":"\n#include <math.h>\n#include <stdint.h>\n#include <stdio.h>\n#include <stdlib.h>\n#include <string.h>\nvoid kernel(float *x, float *out, int64_t n) {\nfor (int64_t i = 0; i < n; i++) out[i] = x[i] < 0 ? 0 : x[i];\n}\n","args":["x","out","int64:x.size"]},"seed":4569047317039,"labels":{"branch":"main"}}');
INSERT INTO public.documents VALUES ('b3dae54b0d8e4947b34479bd2ee94ca1', '{"case":"174a6785507f27015a6fee2405a88820","suite":null,"group":null,"name":null,"tags":[],"id":"b3dae54b0d8e4947b34479bd2ee94ca1","status":"running","summary":"running","op":"relu","shape":[3],"dtype":"float32","language":"c","labels":{},"seed":216918268400650,"created_at":"2027-01-02T14:54:46.055580Z","finished_at":null,"findings":[],"notes":[],"reference_line":null,"tensors":{},"trials":[],"smallest_failing":null,"build":null,"timing":null,"tuning":null,"stdout":"","stderr":"","device":null,"sandbox":null,"timings_ms":{},"attrs":{},"precision":"float32","reproducer":null,"passed":false}', '{"op":"relu","shape":[3],"kernel":{"source":"#include <unistd.h>\n#include <math.h>\n#include <stdint.h>\n#include <stdio.h>\n#include <stdlib.h>\n#include <string.h>\nvoid kernel(float *x, float *out, int64_t n) {\nusleep(100000); for (int64_t i = 0; i < n; i++) out[i] = x[i] < 0 ? 0 : x[i];\n}\n","args":["x","out","int64:x.size"]},"seed":216918268400650}');
INSERT INTO public.documents VALUES ('991e1a1e23af465ea1b1fec3705f6413', '{"case":"c7baa6ff882cca0b0176ec6460d23e95","suite":null,"group":null,"name":null,"tags":[],"id":"991e1a1e23af465ea1b1fec3705f6413","status":"queued","summary":"queued","op":"reference","shape":[3],"dtype":"float32","language":"c","labels":{},"seed":108857884272476,"created_at":"2027-01-02T14:54:46.181598Z","finished_at":null,"findings":[],"notes":[],"reference_line":null,"tensors":{},"trials":[],"smallest_failing":null,"build":null,"timing":null,"tuning":null,"stdout":"","stderr":"","device":null,"sandbox":null,"timings_ms":{},"attrs":{"table":{"0":0,"1":0,"2":0,"3":0,"4":0,"5":0,"6":0,"7":0,"8":0,"9":0,"10":0,"11":0,"12":0,"13":0,"14":0,"15":0,"16":0,"17":0,"18":0,"19":0,"20":0,"21":0,"22":0,"23":0,"24":0,"25":0,"26":0,"27":0,"28":0,"29":0,"30":0,"31":0,"32":0,"33":0,"34":0,"35":0,"36":0,"37":0,"38":0,"39":0,"40":0,"41":0,"42":0,"43":0,"44":0,"45":0,"46":0,"47":0,"48":0,"49":0,"50":0,"51":0,"52":0,"53":0,"54":0,"55":0,"56":0,"57":0,"58":0,"59":0,"60":0,"61":0,"62":0,"63":0,"64":0,"65":0,"66":0,"67":0,"68":0,"69":0,"70":0,"71":0,"72":0,"73":0,"74":0,"75":0,"76":0,"77":0,"78":0,"79":0,"80":0,"81":0,"82":0,"83":0,"84":0,"85":0,"86":0,"87":0,"88":0,"89":0,"90":0,"91":0,"92":0,"93":0,"94":0,"95":0,"96":0,"97":0,"98":0,"99":0,"100":0,"101":0,"102":0,"103":0,"104":0,"105":0,"106":0,"107":0,"108":0,"109":0,"110":0,"111":0,"112":0,"113":0,"114":0,"115":0,"116":0,"117":0,"118":0,"119":0,"120":0,"121":0,"122":0,"123":0,"124":0,"125":0,"126":0,"127":0,"128":0,"129":0,"130":0,"131":0,"132":0,"133":0,"134":0,"135":0,"136":0,"137":0,"138":0,"139":0,"140":0,"141":0,"142":0,"143":0,"144":0,"145":0,"146":0,"147":0,"148":0,"149":0,"150":0,"151":0,"152":0,"153":0,"154":0,"155":0,"156":0,"157":0,"158":0,"159":0,"160":0,"161":0,"162":0,"163":0,"164":0,"165":0,"166":0,"167":0,"168":0,"169":0,"170":0,"171":0,"172":0,"173":0,"174":0,"175":0,"176":0,"177":0,"178":0,"179":0,"180":0,"181":0,"182":0,"183":0,"184":0,"185":0,"186":0,"187":0,"188":0,"189":0,"190":0,"191":0,"192":0,"193":0,"194":0,"195":0,"196":0,"197":0,"198":0,"199":0,"200":0,"201":0,"202":0,"203":0,"204":0,"205":0,"206":0,"207":0,"208":0,"209":0,"210":0,"211":0,"212":0,"213":0,"214":0,"215":0,"216":0,"217":0,"218":0,"219":0,"220":0,"221":0,"222":0,"223":0,"224":0,"225":0,"226":0,"227":0,"228":0,"229":0,"230":0,"231":0,"232":0,"233":0,"234":0,"235":0,"236":0,"237":0,"238":0,"239":0,"240":0,"241":0,"242":0,"243":0,"244":0,"245":0,"246":0,"247":0,"248":0,"249":0,"250":0,"251":0,"252":0,"253":0,"254":0,"255":0,"256":0,"257":0,"258":0,"259":0,"260":0,"261":0,"262":0,"263":0,"264":0,"265":0,"266":0,"267":0,"268":0,"269":0,"270":0,"271":0,"272":0,"273":0,"274":0,"275":0,"276":0,"277":0,"278":0,"279":0,"280":0,"281":0,"282":0,"283":0,"284":0,"285":0,"286":0,"287":0,"288":0,"289":0,"290":0,"291":0,"292":0,"293":0,"294":0,"295":0,"296":0,"297":0,"298":0,"299":0,"300":0,"301":0,"302":0,"303":0,"304":0,"305":0,"306":0,"307":0,"308":0,"309":0,"310":0,"311":0,"312":0,"313":0,"314":0,"315":0,"316":0,"317":0,"318":0,"319":0,"320":0,"321":0,"322":0,"323":0,"324":0,"325":0,"326":0,"327":0,"328":0,"329":0,"330":0,"331":0,"332":0,"333":0,"334":0,"335":0,"336":0,"337":0,"338":0,"339":0,"340":0,"341":0,"342":0,"343":0,"344":0,"345":0,"346":0,"347":0,"348":0,"349":0,"350":0,"351":0,"352":0,"353":0,"354":0,"355":0,"356":0,"357":0,"358":0,"359":0,"360":0,"361":0,"362":0,"363":0,"364":0,"365":0,"366":0,"367":0,"368":0,"369":0,"370":0,"371":0,"372":0,"373":0,"374":0,"375":0,"376":0,"377":0,"378":0,"379":0,"380":0,"381":0,"382":0,"383":0,"384":0,"385":0,"386":0,"387":0,"388":0,"389":0,"390":0,"391":0,"392":0,"393":0,"394":0,"395":0,"396":0,"397":0,"398":0,"399":0,"400":0,"401":0,"402":0,"403":0,"404":0,"405":0,"406":0,"407":0,"408":0,"409":0,"410":0,"411":0,"412":0,"413":0,"414":0,"415":0,"416":0,"417":0,"418":0,"419":0,"420":0,"421":0,"422":0,"423":0,"424":0,"425":0,"426":0,"427":0,"428":0,"429":0,"430":0,"431":0,"432":0,"433":0,"434":0,"435":0,"436":0,"437":0,"438":0,"439":0,"440":0,"441":0,"442":0,"443":0,"444":0,"445":0,"446":0,"447":0,"448":0,"449":0,"450":0,"451":0,"452":0,"453":0,"454":0,"455":0,"456":0,"457":0,"458":0,"459":0,"460":0,"461":0,"462":0,"463":0,"464":0,"465":0,"466":0,"467":0,"468":0,"469":0,"470":0,"471":0,"472":0,"473":0,"474":0,"475":0,"476":0,"477":0,"478":0,"479":0,"480":0,"481":0,"482":0,"483":0,"484":0,"485":0,"486":0,"487":0,"488":0,"489":0,"490":0,"491":0,"492":0,"493":0,"494":0,"495":0,"496":0,"497":0,"498":0,"499":0,"500":0,"501":0,"502":0,"503":0,"504":0,"505":0,"506":0,"507":0,"508":0,"509":0,"510":0,"511":0,"512":0,"513":0,"514":0,"515":0,"516":0,"517":0,"518":0,"519":0,"520":0,"521":0,"522":0,"523":0,"524":0,"525":0,"526":0,"527":0,"528":0,"529":0,"530":0,"531":0,"532":0,"533":0,"534":0,"535":0,"536":0,"537":0,"538":0,"539":0,"540":0,"541":0,"542":0,"543":0,"544":0,"545":0,"546":0,"547":0,"548":0,"549":0,"550":0,"551":0,"552":0,"553":0,"554":0,"555":0,"556":0,"557":0,"558":0,"559":0,"560":0,"561":0,"562":0,"563":0,"564":0,"565":0,"566":0,"567":0,"568":0,"569":0,"570":0,"571":0,"572":0,"573":0,"574":0,"575":0,"576":0,"577":0,"578":0,"579":0,"580":0,"581":0,"582":0,"583":0,"584":0,"585":0,"586":0,"587":0,"588":0,"589":0,"590":0,"591":0,"592":0,"593":0,"594":0,"595":0,"596":0,"597":0,"598":0,"599":0,"600":0,"601":0,"602":0,"603":0,"604":0,"605":0,"606":0,"607":0,"608":0,"609":0,"610":0,"611":0,"612":0,"613":0,"614":0,"615":0,"616":0,"617":0,"618":0,"619":0,"620":0,"621":0,"622":0,"623":0,"624":0,"625":0,"626":0,"627":0,"628":0,"629":0,"630":0,"631":0,"632":0,"633":0,"634":0,"635":0,"636":0,"637":0,"638":0,"639":0,"640":0,"641":0,"642":0,"643":0,"644":0,"645":0,"646":0,"647":0,"648":0,"649":0,"650":0,"651":0,"652":0,"653":0,"654":0,"655":0,"656":0,"657":0,"658":0,"659":0,"660":0,"661":0,"662":0,"663":0,"664":0,"665":0,"666":0,"667":0,"668":0,"669":0,"670":0,"671":0,"672":0,"673":0,"674":0,"675":0,"676":0,"677":0,"678":0,"679":0,"680":0,"681":0,"682":0,"683":0,"684":0,"685":0,"686":0,"687":0,"688":0,"689":0,"690":0,"691":0,"692":0,"693":0,"694":0,"695":0,"696":0,"697":0,"698":0,"699":0,"700":0,"701":0,"702":0,"703":0,"704":0,"705":0,"706":0,"707":0,"708":0,"709":0,"710":0,"711":0,"712":0,"713":0,"714":0,"715":0,"716":0,"717":0,"718":0,"719":0,"720":0,"721":0,"722":0,"723":0,"724":0,"725":0,"726":0,"727":0,"728":0,"729":0,"730":0,"731":0,"732":0,"733":0,"734":0,"735":0,"736":0,"737":0,"738":0,"739":0,"740":0,"741":0,"742":0,"743":0,"744":0,"745":0,"746":0,"747":0,"748":0,"749":0,"750":0,"751":0,"752":0,"753":0,"754":0,"755":0,"756":0,"757":0,"758":0,"759":0,"760":0,"761":0,"762":0,"763":0,"764":0,"765":0,"766":0,"767":0,"768":0,"769":0,"770":0,"771":0,"772":0,"773":0,"774":0,"775":0,"776":0,"777":0,"778":0,"779":0,"780":0,"781":0,"782":0,"783":0,"784":0,"785":0,"786":0,"787":0,"788":0,"789":0,"790":0,"791":0,"792":0,"793":0,"794":0,"795":0,"796":0,"797":0,"798":0,"799":0,"800":0,"801":0,"802":0,"803":0,"804":0,"805":0,"806":0,"807":0,"808":0,"809":0,"810":0,"811":0,"812":0,"813":0,"814":0,"815":0,"816":0,"817":0,"818":0,"819":0,"820":0,"821":0,"822":0,"823":0,"824":0,"825":0,"826":0,"827":0,"828":0,"829":0,"830":0,"831":0,"832":0,"833":0,"834":0,"835":0,"836":0,"837":0,"838":0,"839":0,"840":0,"841":0,"842":0,"843":0,"844":0,"845":0,"846":0,"847":0,"848":0,"849":0,"850":0,"851":0,"852":0,"853":0,"854":0,"855":0,"856":0,"857":0,"858":0,"859":0,"860":0,"861":0,"862":0,"863":0,"864":0,"865":0,"866":0,"867":0,"868":0,"869":0,"870":0,"871":0,"872":0,"873":0,"874":0,"875":0,"876":0,"877":0,"878":0,"879":0,"880":0,"881":0,"882":0,"883":0,"884":0,"885":0,"886":0,"887":0,"888":0,"889":0,"890":0,"891":0,"892":0,"893":0,"894":0,"895":0,"896":0,"897":0,"898":0,"899":0,"900":0,"901":0,"902":0,"903":0,"904":0,"905":0,"906":0,"907":0,"908":0,"909":0,"910":0,"911":0,"912":0,"913":0,"914":0,"915":0,"916":0,"917":0,"918":0,"919":0,"920":0,"921":0,"922":0,"923":0,"924":0,"925":0,"926":0,"927":0,"928":0,"929":0,"930":0,"931":0,"932":0,"933":0,"934":0,"935":0,"936":0,"937":0,"938":0,"939":0,"940":0,"941":0,"942":0,"943":0,"944":0,"945":0,"946":0,"947":0,"948":0,"949":0,"950":0,"951":0,"952":0,"953":0,"954":0,"955":0,"956":0,"957":0,"958":0,"959":0,"960":0,"961":0,"962":0,"963":0,"964":0,"965":0,"966":0,"967":0,"968":0,"969":0,"970":0,"971":0,"972":0,"973":0,"974":0,"975":0,"976":0,"977":0,"978":0,"979":0,"980":0,"981":0,"982":0,"983":0,"984":0,"985":0,"986":0,"987":0,"988":0,"989":0,"990":0,"991":0,"992":0,"993":0,"994":0,"995":0,"996":0,"997":0,"998":0,"999":0,"1000":0,"1001":0,"1002":0,"1003":0,"1004":0,"1005":0,"1006":0,"1007":0,"1008":0,"1009":0,"1010":0,"1011":0,"1012":0,"1013":0,"1014":0,"1015":0,"1016":0,"1017":0,"1018":0,"1019":0,"1020":0,"1021":0,"1022":0,"1023":0,"1024":0}},"precision":"float32","reproducer":null,"passed":false}', '{"reference":{"source":"def reference(x, table): return x * (x > 0)"},"shape":[3],"attrs":{"table":{"0":0,"1":0,"2":0,"3":0,"4":0,"5":0,"6":0,"7":0,"8":0,"9":0,"10":0,"11":0,"12":0,"13":0,"14":0,"15":0,"16":0,"17":0,"18":0,"19":0,"20":0,"21":0,"22":0,"23":0,"24":0,"25":0,"26":0,"27":0,"28":0,"29":0,"30":0,"31":0,"32":0,"33":0,"34":0,"35":0,"36":0,"37":0,"38":0,"39":0,"40":0,"41":0,"42":0,"43":0,"44":0,"45":0,"46":0,"47":0,"48":0,"49":0,"50":0,"51":0,"52":0,"53":0,"54":0,"55":0,"56":0,"57":0,"58":0,"59":0,"60":0,"61":0,"62":0,"63":0,"64":0,"65":0,"66":0,"67":0,"68":0,"69":0,"70":0,"71":0,"72":0,"73":0,"74":0,"75":0,"76":0,"77":0,"78":0,"79":0,"80":0,"81":0,"82":0,"83":0,"84":0,"85":0,"86":0,"87":0,"88":0,"89":0,"90":0,"91":0,"92":0,"93":0,"94":0,"95":0,"96":0,"97":0,"98":0,"99":0,"100":0,"101":0,"102":0,"103":0,"104":0,"105":0,"106":0,"107":0,"108":0,"109":0,"110":0,"111":0,"112":0,"113":0,"114":0,"115":0,"116":0,"117":0,"118":0,"119":0,"120":0,"121":0,"122":0,"123":0,"124":0,"125":0,"126":0,"127":0,"128":0,"129":0,"130":0,"131":0,"132":0,"133":0,"134":0,"135":0,"136":0,"137":0,"138":0,"139":0,"140":0,"141":0,"142":0,"143":0,"144":0,"145":0,"146":0,"147":0,"148":0,"149":0,"150":0,"151":0,"152":0,"153":0,"154":0,"155":0,"156":0,"157":0,"158":0,"159":0,"160":0,"161":0,"162":0,"163":0,"164":0,"165":0,"166":0,"167":0,"168":0,"169":0,"170":0,"171":0,"172":0,"173":0,"174":0,"175":0,"176":0,"177":0,"178":0,"179":0,"180":0,"181":0,"182":0,"183":0,"184":0,"185":0,"186":0,"187":0,"188":0,"189":0,"190":0,"191":0,"192":0,"193":0,"194":0,"195":0,"196":0,"197":0,"198":0,"199":0,"200":0,"201":0,"202":0,"203":0,"204":0,"205":0,"206":0,"207":0,"208":0,"209":0,"210":0,"211":0,"212":0,"213":0,"214":0,"215":0,"216":0,"217":0,"218":0,"219":0,"220":0,"221":0,"222":0,"223":0,"224":0,"225":0,"226":0,"227":0,"228":0,"229":0,"230":0,"231":0,"232":0,"233":0,"234":0,"235":0,"236":0,"237":0,"238":0,"239":0,"240":0,"241":0,"242":0,"243":0,"244":0,"245":0,"246":0,"247":0,"248":0,"249":0,"250":0,"251":0,"252":0,"253":0,"254":0,"255":0,"256":0,"257":0,"258":0,"259":0,"260":0,"261":0,"262":0,"263":0,"264":0,"265":0,"266":0,"267":0,"268":0,"269":0,"270":0,"271":0,"272":0,"273":0,"274":0,"275":0,"276":0,"277":0,"278":0,"279":0,"280":0,"281":0,"282":0,"283":0,"284":0,"285":0,"286":0,"287":0,"288":0,"289":0,"290":0,"291":0,"292":0,"293":0,"294":0,"295":0,"296":0,"297":0,"298":0,"299":0,"300":0,"301":0,"302":0,"303":0,"304":0,"305":0,"306":0,"307":0,"308":0,"309":0,"310":0,"311":0,"312":0,"313":0,"314":0,"315":0,"316":0,"317":0,"318":0,"319":0,"320":0,"321":0,"322":0,"323":0,"324":0,"325":0,"326":0,"327":0,"328":0,"329":0,"330":0,"331":0,"332":0,"333":0,"334":0,"335":0,"336":0,"337":0,"338":0,"339":0,"340":0,"341":0,"342":0,"343":0,"344":0,"345":0,"346":0,"347":0,"348":0,"349":0,"350":0,"351":0,"352":0,"353":0,"354":0,"355":0,"356":0,"357":0,"358":0,"359":0,"360":0,"361":0,"362":0,"363":0,"364":0,"365":0,"366":0,"367":0,"368":0,"369":0,"370":0,"371":0,"372":0,"373":0,"374":0,"375":0,"376":0,"377":0,"378":0,"379":0,"380":0,"381":0,"382":0,"383":0,"384":0,"385":0,"386":0,"387":0,"388":0,"389":0,"390":0,"391":0,"392":0,"393":0,"394":0,"395":0,"396":0,"397":0,"398":0,"399":0,"400":0,"401":0,"402":0,"403":0,"404":0,"405":0,"406":0,"407":0,"408":0,"409":0,"410":0,"411":0,"412":0,"413":0,"414":0,"415":0,"416":0,"417":0,"418":0,"419":0,"420":0,"421":0,"422":0,"423":0,"424":0,"425":0,"426":0,"427":0,"428":0,"429":0,"430":0,"431":0,"432":0,"433":0,"434":0,"435":0,"436":0,"437":0,"438":0,"439":0,"440":0,"441":0,"442":0,"443":0,"444":0,"445":0,"446":0,"447":0,"448":0,"449":0,"450":0,"451":0,"452":0,"453":0,"454":0,"455":0,"456":0,"457":0,"458":0,"459":0,"460":0,"461":0,"462":0,"463":0,"464":0,"465":0,"466":0,"467":0,"468":0,"469":0,"470":0,"471":0,"472":0,"473":0,"474":0,"475":0,"476":0,"477":0,"478":0,"479":0,"480":0,"481":0,"482":0,"483":0,"484":0,"485":0,"486":0,"487":0,"488":0,"489":0,"490":0,"491":0,"492":0,"493":0,"494":0,"495":0,"496":0,"497":0,"498":0,"499":0,"500":0,"501":0,"502":0,"503":0,"504":0,"505":0,"506":0,"507":0,"508":0,"509":0,"510":0,"511":0,"512":0,"513":0,"514":0,"515":0,"516":0,"517":0,"518":0,"519":0,"520":0,"521":0,"522":0,"523":0,"524":0,"525":0,"526":0,"527":0,"528":0,"529":0,"530":0,"531":0,"532":0,"533":0,"534":0,"535":0,"536":0,"537":0,"538":0,"539":0,"540":0,"541":0,"542":0,"543":0,"544":0,"545":0,"546":0,"547":0,"548":0,"549":0,"550":0,"551":0,"552":0,"553":0,"554":0,"555":0,"556":0,"557":0,"558":0,"559":0,"560":0,"561":0,"562":0,"563":0,"564":0,"565":0,"566":0,"567":0,"568":0,"569":0,"570":0,"571":0,"572":0,"573":0,"574":0,"575":0,"576":0,"577":0,"578":0,"579":0,"580":0,"581":0,"582":0,"583":0,"584":0,"585":0,"586":0,"587":0,"588":0,"589":0,"590":0,"591":0,"592":0,"593":0,"594":0,"595":0,"596":0,"597":0,"598":0,"599":0,"600":0,"601":0,"602":0,"603":0,"604":0,"605":0,"606":0,"607":0,"608":0,"609":0,"610":0,"611":0,"612":0,"613":0,"614":0,"615":0,"616":0,"617":0,"618":0,"619":0,"620":0,"621":0,"622":0,"623":0,"624":0,"625":0,"626":0,"627":0,"628":0,"629":0,"630":0,"631":0,"632":0,"633":0,"634":0,"635":0,"636":0,"637":0,"638":0,"639":0,"640":0,"641":0,"642":0,"643":0,"644":0,"645":0,"646":0,"647":0,"648":0,"649":0,"650":0,"651":0,"652":0,"653":0,"654":0,"655":0,"656":0,"657":0,"658":0,"659":0,"660":0,"661":0,"662":0,"663":0,"664":0,"665":0,"666":0,"667":0,"668":0,"669":0,"670":0,"671":0,"672":0,"673":0,"674":0,"675":0,"676":0,"677":0,"678":0,"679":0,"680":0,"681":0,"682":0,"683":0,"684":0,"685":0,"686":0,"687":0,"688":0,"689":0,"690":0,"691":0,"692":0,"693":0,"694":0,"695":0,"696":0,"697":0,"698":0,"699":0,"700":0,"701":0,"702":0,"703":0,"704":0,"705":0,"706":0,"707":0,"708":0,"709":0,"710":0,"711":0,"712":0,"713":0,"714":0,"715":0,"716":0,"717":0,"718":0,"719":0,"720":0,"721":0,"722":0,"723":0,"724":0,"725":0,"726":0,"727":0,"728":0,"729":0,"730":0,"731":0,"732":0,"733":0,"734":0,"735":0,"736":0,"737":0,"738":0,"739":0,"740":0,"741":0,"742":0,"743":0,"744":0,"745":0,"746":0,"747":0,"748":0,"749":0,"750":0,"751":0,"752":0,"753":0,"754":0,"755":0,"756":0,"757":0,"758":0,"759":0,"760":0,"761":0,"762":0,"763":0,"764":0,"765":0,"766":0,"767":0,"768":0,"769":0,"770":0,"771":0,"772":0,"773":0,"774":0,"775":0,"776":0,"777":0,"778":0,"779":0,"780":0,"781":0,"782":0,"783":0,"784":0,"785":0,"786":0,"787":0,"788":0,"789":0,"790":0,"791":0,"792":0,"793":0,"794":0,"795":0,"796":0,"797":0,"798":0,"799":0,"800":0,"801":0,"802":0,"803":0,"804":0,"805":0,"806":0,"807":0,"808":0,"809":0,"810":0,"811":0,"812":0,"813":0,"814":0,"815":0,"816":0,"817":0,"818":0,"819":0,"820":0,"821":0,"822":0,"823":0,"824":0,"825":0,"826":0,"827":0,"828":0,"829":0,"830":0,"831":0,"832":0,"833":0,"834":0,"835":0,"836":0,"837":0,"838":0,"839":0,"840":0,"841":0,"842":0,"843":0,"844":0,"845":0,"846":0,"847":0,"848":0,"849":0,"850":0,"851":0,"852":0,"853":0,"854":0,"855":0,"856":0,"857":0,"858":0,"859":0,"860":0,"861":0,"862":0,"863":0,"864":0,"865":0,"866":0,"867":0,"868":0,"869":0,"870":0,"871":0,"872":0,"873":0,"874":0,"875":0,"876":0,"877":0,"878":0,"879":0,"880":0,"881":0,"882":0,"883":0,"884":0,"885":0,"886":0,"887":0,"888":0,"889":0,"890":0,"891":0,"892":0,"893":0,"894":0,"895":0,"896":0,"897":0,"898":0,"899":0,"900":0,"901":0,"902":0,"903":0,"904":0,"905":0,"906":0,"907":0,"908":0,"909":0,"910":0,"911":0,"912":0,"913":0,"914":0,"915":0,"916":0,"917":0,"918":0,"919":0,"920":0,"921":0,"922":0,"923":0,"924":0,"925":0,"926":0,"927":0,"928":0,"929":0,"930":0,"931":0,"932":0,"933":0,"934":0,"935":0,"936":0,"937":0,"938":0,"939":0,"940":0,"941":0,"942":0,"943":0,"944":0,"945":0,"946":0,"947":0,"948":0,"949":0,"950":0,"951":0,"952":0,"953":0,"954":0,"955":0,"956":0,"957":0,"958":0,"959":0,"960":0,"961":0,"962":0,"963":0,"964":0,"965":0,"966":0,"967":0,"968":0,"969":0,"970":0,"971":0,"972":0,"973":0,"974":0,"975":0,"976":0,"977":0,"978":0,"979":0,"980":0,"981":0,"982":0,"983":0,"984":0,"985":0,"986":0,"987":0,"988":0,"989":0,"990":0,"991":0,"992":0,"993":0,"994":0,"995":0,"996":0,"997":0,"998":0,"999":0,"1000":0,"1001":0,"1002":0,"1003":0,"1004":0,"1005":0,"1006":0,"1007":0,"1008":0,"1009":0,"1010":0,"1011":0,"1012":0,"1013":0,"1014":0,"1015":0,"1016":0,"1017":0,"1018":0,"1019":0,"1020":0,"1021":0,"1022":0,"1023":0,"1024":0}},"kernel":{"source":"\n#include <math.h>\n#include <stdint.h>\n#include <stdio.h>\n#include <stdlib.h>\n#include <string.h>\nvoid kernel(float *x, float *out, int64_t n) {\nfor (int64_t i = 0; i < n; i++) out[i] = x[i] < 0 ? 0 : x[i];\n}\n","args":["x","out","int64:x.size"]},"special_values":false,"seed":108857884272476}');
INSERT INTO public.documents VALUES ('6025b24e6b1541529b0002f2b941f29b', '{"case":"174a6785507f27015a6fee2405a88820","suite":null,"group":null,"name":null,"tags":[],"id":"6025b24e6b1541529b0002f2b941f29b","status":"passed","summary":"45 trials passed, using at most 0% of the bound","op":"relu","shape":[3],"dtype":"float32","language":"c","labels":{},"seed":234046746892346,"created_at":"2027-01-02T14:54:45.279540Z","finished_at":"2027-01-02T14:54:45.309741Z","findings":[],"notes":[],"reference_line":null,"tensors":{"x":{"min":-1.0,"max":3.0,"mean":1.3333333333333333,"std":1.699673171197595,"nan_count":0,"inf_count":0,"shape":[3],"dtype":"float32","role":"input","reference":null,"errors":null},"out":{"min":0.0,"max":3.0,"mean":1.6666666666666667,"std":1.247219128924647,"nan_count":0,"inf_count":0,"shape":[3],"dtype":"float32","role":"output","reference":{"min":0.0,"max":3.0,"mean":1.6666666666666667,"std":1.247219128924647,"nan_count":0,"inf_count":0},"errors":{"max_abs":0.0,"max_rel":0.0,"max_ulp":0.0,"bound_used":0.0,"not_judged":0,"histogram":[{"up_to":0.015625,"count":3},{"up_to":0.0625,"count":0},{"up_to":0.25,"count":0},{"up_to":0.5,"count":0},{"up_to":1.0,"count":0},{"up_to":2.0,"count":0},{"up_to":16.0,"count":0},{"up_to":256.0,"count":0},{"up_to":"Infinity","count":0}]}}},"trials":[{"name":"uploaded","shape":[3],"passed":true,"bound_used":0.0,"not_judged":0,"decisive":true},{"name":"typical","shape":[3],"passed":true,"bound_used":0.0,"not_judged":0,"decisive":false},{"name":"wide","shape":[3],"passed":true,"bound_used":0.0,"not_judged":0,"decisive":true},{"name":"wide_2","shape":[3],"passed":true,"bound_used":0.0,"not_judged":0,"decisive":true},{"name":"wide_3","shape":[3],"passed":true,"bound_used":0.0,"not_judged":0,"decisive":false},{"name":"wide_4","shape":[3],"passed":true,"bound_used":0.0,"not_judged":0,"decisive":false},{"name":"wide_5","shape":[3],"passed":true,"bound_used":0.0,"not_judged":0,"decisive":true},{"name":"wide_6","shape":[3],"passed":true,"bound_used":0.0,"not_judged":0,"decisive":true},{"name":"wide_7","shape":[3],"passed":true,"bound_used":0.0,"not_judged":0,"decisive":true},{"name":"wide_8","shape":[3],"passed":true,"bound_used":0.0,"not_judged":0,"decisive":false},{"name":"wide_9","shape":[3],"passed":true,"bound_used":0.0,"not_judged":0,"decisive":true},{"name":"wide_10","shape":[3],"passed":true,"bound_used":0.0,"not_judged":0,"decisive":true},{"name":"wide_11","shape":[3],"passed":true,"bound_used":0.0,"not_judged":0,"decisive":true},{"name":"wide_12","shape":[3],"passed":true,"bound_used":0.0,"not_judged":0,"decisive":true},{"name":"wide_13","shape":[3],"passed":true,"bound_used":0.0,"not_judged":0,"decisive":false},{"name":"wide_14","shape":[3],"passed":true,"bound_used":0.0,"not_judged":0,"decisive":true},{"name":"wide_15","shape":[3],"passed":true,"bound_used":0.0,"not_judged":0,"decisive":false},{"name":"wide_16","shape":[3],"passed":true,"bound_used":0.0,"not_judged":0,"decisive":true},{"name":"wide_17","shape":[3],"passed":true,"bound_used":0.0,"not_judged":0,"decisive":true},{"name":"wide_18","shape":[3],"passed":true,"bound_used":0.0,"not_judged":0,"decisive":true},{"name":"wide_19","shape":[3],"passed":true,"bound_used":0.0,"not_judged":0,"decisive":true},{"name":"wide_20","shape":[3],"passed":true,"bound_used":0.0,"not_judged":0,"decisive":true},{"name":"wide_21","shape":[3],"passed":true,"bound_used":0.0,"not_judged":0,"decisive":true},{"name":"wide_22","shape":[3],"passed":true,"bound_used":0.0,"not_judged":0,"decisive":true},{"name":"wide_23","shape":[3],"passed":true,"bound_used":0.0,"not_judged":0,"decisive":true},{"name":"wide_24","shape":[3],"passed":true,"bound_used":0.0,"not_judged":0,"decisive":true},{"name":"wide_25","shape":[3],"passed":true,"bound_used":0.0,"not_judged":0,"decisive":true},{"name":"wide_26","shape":[3],"passed":true,"bound_used":0.0,"not_judged":0,"decisive":true},{"name":"wide_27","shape":[3],"passed":true,"bound_used":0.0,"not_judged":0,"decisive":true},{"name":"wide_28","shape":[3],"passed":true,"bound_used":0.0,"not_judged":0,"decisive":true},{"name":"wide_29","shape":[3],"passed":true,"bound_used":0.0,"not_judged":0,"decisive":true},{"name":"wide_30","shape":[3],"passed":true,"bound_used":0.0,"not_judged":0,"decisive":true},{"name":"wide_31","shape":[3],"passed":true,"bound_used":0.0,"not_judged":0,"decisive":true},{"name":"wide_32","shape":[3],"passed":true,"bound_used":0.0,"not_judged":0,"decisive":true},{"name":"scales","shape":[3],"passed":true,"bound_used":0.0,"not_judged":0,"decisive":true},{"name":"scales_2","shape":[3],"passed":true,"bound_used":0.0,"not_judged":0,"decisive":true},{"name":"scales_3","shape":[3],"passed":true,"bound_used":0.0,"not_judged":0,"decisive":true},{"name":"scales_4","shape":[3],"passed":true,"bound_used":0.0,"not_judged":0,"decisive":true},{"name":"scales_5","shape":[3],"passed":true,"bound_used":0.0,"not_judged":0,"decisive":true},{"name":"sparse_integers","shape":[3],"passed":true,"bound_used":0.0,"not_judged":0,"decisive":false},{"name":"special_values","shape":[3],"passed":true,"bound_used":0.0,"not_judged":0,"decisive":false},{"name":"special_values_2","shape":[3],"passed":true,"bound_used":0.0,"not_judged":0,"decisive":true},{"name":"special_values_3","shape":[3],"passed":true,"bound_used":0.0,"not_judged":0,"decisive":true},{"name":"special_values_4","shape":[3],"passed":true,"bound_used":0.0,"not_judged":0,"decisive":true},{"name":"special_values_5","shape":[3],"passed":true,"bound_used":0.0,"not_judged":0,"decisive":true}],"smallest_failing":null,"build":{"language":"c","compiler":"cc (Debian 12.2.0-14+deb12u1) 12.2.0 for x86_64","flags":["-O2","-fPIC","-shared","-pipe","-fno-use-linker-plugin","-fdiagnostics-color=never","-I."],"cached":true,"log":"","generated_source":null},"timing":null,"tuning":null,"stdout":"","stderr":"","device":"cpu: AMD EPYC","sandbox":"on","timings_ms":{"inputs":2.071,"launch":2.739,"judge":2.553,"total":9.023},"attrs":{},"precision":"float32","reproducer":null,"passed":true}', '{"uploads":{"inputs":"4744087293ee848ba7780e349d7227df0c689fa3db40c262fcc098a0c731a448"},"op":"relu","shape":[3],"kernel":{"source":"\n#include <math.h>\n#include <stdint.h>\n#include <stdio.h>\n#include <stdlib.h>\n#include <string.h>\nvoid kernel(float *x, float *out, int64_t n) {\nfor (int64_t i = 0; i < n; i++) out[i] = x[i] < 0 ? 0 : x[i];\n}\n","args":["x","out","int64:x.size"]},"seed":234046746892346}');
INSERT INTO public.documents VALUES ('b6b2333849594f8082038ceddadd2f5a', '{"case":"a901b324fe06732e3f4dcbc0f36c1e73","suite":"e5a75fdc25fe419ab9ff4497a70bf466","group":"old","name":"relu 4","tags":[],"id":"b6b2333849594f8082038ceddadd2f5a","status":"failed","summary":"out: all 4 elements were never written","op":"relu","shape":[4],"dtype":"float32","language":"c","labels":{"branch":"main"},"seed":225010258625625,"created_at":"2027-01-02T14:54:45.967363Z","finished_at":"2027-01-02T14:54:46.003130Z","findings":[{"kind":"unwritten_output","message":"out: all 4 elements were never written","tensor":"out","trial":"typical","count":4,"where":null,"what":null,"accepted_with":null,"worst":[],"error_map":{"rows":1,"columns":4,"cells":[[1.0,1.0,1.0,1.0]]},"access":null,"offset":null,"signal":null,"line":null}],"notes":[],"reference_line":null,"tensors":{"x":{"min":-2.0435431003570557,"max":2.4893124103546143,"mean":-0.17900759726762772,"std":1.663888819268469,"nan_count":0,"inf_count":0,"shape":[4],"dtype":"float32","role":"input","reference":null,"errors":null},"out":{"min":null,"max":null,"mean":null,"std":null,"nan_count":4,"inf_count":0,"shape":[4],"dtype":"float32","role":"output","reference":{"min":0.0,"max":2.4893124103546143,"mean":0.6223281025886536,"std":1.0779038926614846,"nan_count":0,"inf_count":0},"errors":{"max_abs":0.0,"max_rel":0.0,"max_ulp":0.0,"bound_used":"Infinity","not_judged":0,"histogram":[{"up_to":0.015625,"count":0},{"up_to":0.0625,"count":0},{"up_to":0.25,"count":0},{"up_to":0.5,"count":0},{"up_to":1.0,"count":0},{"up_to":2.0,"count":0},{"up_to":16.0,"count":0},{"up_to":256.0,"count":0},{"up_to":"Infinity","count":4}]}}},"trials":[{"name":"typical","shape":[4],"passed":false,"bound_used":"Infinity","not_judged":0,"decisive":true}],"smallest_failing":null,"build":{"language":"c","compiler":"cc (Debian 12.2.0-14+deb12u1) 12.2.0 for x86_64","flags":["-O2","-fPIC","-shared","-pipe","-fno-use-linker-plugin","-fdiagnostics-color=never","-I."],"cached":true,"log":"","generated_source":null},"timing":null,"tuning":null,"stdout":"","stderr":"","device":"cpu: AMD EPYC","sandbox":"on","timings_ms":{"inputs":0.24,"launch":0.3,"judge":0.433,"total":2.588},"attrs":{},"precision":"float32","reproducer":"/results/b6b2333849594f8082038ceddadd2f5a/reproducer","passed":false}', '{"op":"relu","shape":[4],"kernel":{"source":"\n#include <math.h>\n#include <stdint.h>\n#include <stdio.h>\n#include <stdlib.h>\n#include <string.h>\nvoid kernel(float *x, float *out, int64_t n) {\n\n}\n","args":["x","out","int64:x.size"]},"seed":225010258625625,"labels":{"branch":"main"}}');
INSERT INTO public.file_parts VALUES ('uploads/4744087293ee848ba7780e349d7227df0c689fa3db40c262fcc098a0c731a448', 0, '\x38000000000000007b2278223a7b226474797065223a22463332222c227368617065223a5b335d2c22646174615f6f666673657473223a5b302c31325d7d7d20000080bf0000004000004040');
INSERT INTO public.file_parts VALUES ('kernels/dcf6660f8d761d5e6288146e925f6266', 0, '\x7b22736f75726365223a225c6e23696e636c756465203c6d6174682e683e5c6e23696e636c756465203c737464696e742e683e5c6e23696e636c756465203c737464696f2e683e5c6e23696e636c756465203c7374646c69622e683e5c6e23696e636c756465203c737472696e672e683e5c6e766f6964206b65726e656c28666c6f6174202a782c20666c6f6174202a6f75742c20696e7436345f74206e29207b5c6e666f722028696e7436345f742069203d20303b2069203c206e3b20692b2b29206f75745b695d203d20785b695d203c2030203f2030203a20785b695d3b5c6e7d5c6e222c22656e747279223a226b65726e656c222c2261726773223a5b2278222c226f7574222c22696e7436343a782e73697a65225d7d');
INSERT INTO public.files VALUES ('uploads/4744087293ee848ba7780e349d7227df0c689fa3db40c262fcc098a0c731a448', 1, 1798901685);
INSERT INTO public.files VALUES ('kernels/dcf6660f8d761d5e6288146e925f6266', 1, 1798901686);
INSERT INTO public.idempotency_keys VALUES ('once', 'bda6363354d8f490378def55cded947d86d88c3fc6c2f6a6c944f4da09849e9b', '3c8d12a25dd54eac852a1d1a7c4c6b39');
INSERT INTO public.job_uploads VALUES ('6025b24e6b1541529b0002f2b941f29b', '4744087293ee848ba7780e349d7227df0c689fa3db40c262fcc098a0c731a448');
INSERT INTO public.jobs VALUES ('3c8d12a25dd54eac852a1d1a7c4c6b39', 1, 2, 1798901685, 'passed', 'relu', 'float32', '174a6785507f27015a6fee2405a88820', NULL, 1, '{"case":"174a6785507f27015a6fee2405a88820","suite":null,"group":null,"name":null,"tags":[],"id":"3c8d12a25dd54eac852a1d1a7c4c6b39","status":"passed","summary":"44 trials passed, using at most 0% of the bound","op":"relu","shape":[3],"dtype":"float32","language":"c","labels":{"commit":"abc"},"seed":10204675147173,"created_at":"2027-01-02T14:54:45.128135Z","finished_at":"2027-01-02T14:54:45.202960Z","finding":null,"device":"cpu: AMD EPYC","bound_used":0.0,"total_ms":52.874,"timing":null,"passed":true}');
INSERT INTO public.jobs VALUES ('646e6443e7664c46b5da01c52c4be218', 3, 4, 1798901685, 'failed', 'relu', 'float32', '174a6785507f27015a6fee2405a88820', NULL, 1, '{"case":"174a6785507f27015a6fee2405a88820","suite":null,"group":null,"name":null,"tags":[],"id":"646e6443e7664c46b5da01c52c4be218","status":"failed","summary":"out: all 3 elements were never written","op":"relu","shape":[3],"dtype":"float32","language":"c","labels":{},"seed":75282013716695,"created_at":"2027-01-02T14:54:45.212542Z","finished_at":"2027-01-02T14:54:45.266146Z","finding":"unwritten_output","device":"cpu: AMD EPYC","bound_used":"Infinity","total_ms":42.987,"timing":null,"passed":false}');
INSERT INTO public.jobs VALUES ('6025b24e6b1541529b0002f2b941f29b', 5, 6, 1798901685, 'passed', 'relu', 'float32', '174a6785507f27015a6fee2405a88820', NULL, 1, '{"case":"174a6785507f27015a6fee2405a88820","suite":null,"group":null,"name":null,"tags":[],"id":"6025b24e6b1541529b0002f2b941f29b","status":"passed","summary":"45 trials passed, using at most 0% of the bound","op":"relu","shape":[3],"dtype":"float32","language":"c","labels":{},"seed":234046746892346,"created_at":"2027-01-02T14:54:45.279540Z","finished_at":"2027-01-02T14:54:45.309741Z","finding":null,"device":"cpu: AMD EPYC","bound_used":0.0,"total_ms":9.023,"timing":null,"passed":true}');
INSERT INTO public.jobs VALUES ('999f4b72c2fd4244af337e3bf7f8da7c', 7, 9, 1798901685, 'passed', 'reference', 'float32', 'c7baa6ff882cca0b0176ec6460d23e95', NULL, 1, '{"case":"c7baa6ff882cca0b0176ec6460d23e95","suite":null,"group":null,"name":null,"tags":[],"id":"999f4b72c2fd4244af337e3bf7f8da7c","status":"passed","summary":"43 trials passed, using at most 0% of the bound","op":"reference","shape":[3],"dtype":"float32","language":"c","labels":{},"seed":108857884272476,"created_at":"2027-01-02T14:54:45.319753Z","finished_at":"2027-01-02T14:54:45.955855Z","finding":null,"device":"cpu: AMD EPYC","bound_used":0.0,"total_ms":16.646,"timing":null,"passed":true}');
INSERT INTO public.jobs VALUES ('e0404a6eac284322b201e53a3491533f', 10, 13, 1798901685, 'passed', 'relu', 'float32', '98979a1c146c79b465f3debbae704291', 'e5a75fdc25fe419ab9ff4497a70bf466', 1, '{"case":"98979a1c146c79b465f3debbae704291","suite":"e5a75fdc25fe419ab9ff4497a70bf466","group":"old","name":"relu 2","tags":[],"id":"e0404a6eac284322b201e53a3491533f","status":"passed","summary":"50 trials passed, using at most 0% of the bound","op":"relu","shape":[2],"dtype":"float32","language":"c","labels":{"branch":"main"},"seed":4569047317039,"created_at":"2027-01-02T14:54:45.967000Z","finished_at":"2027-01-02T14:54:45.993077Z","finding":null,"device":"cpu: AMD EPYC","bound_used":0.0,"total_ms":13.225,"timing":null,"passed":true}');
INSERT INTO public.jobs VALUES ('b6b2333849594f8082038ceddadd2f5a', 11, 14, 1798901685, 'failed', 'relu', 'float32', 'a901b324fe06732e3f4dcbc0f36c1e73', 'e5a75fdc25fe419ab9ff4497a70bf466', 1, '{"case":"a901b324fe06732e3f4dcbc0f36c1e73","suite":"e5a75fdc25fe419ab9ff4497a70bf466","group":"old","name":"relu 4","tags":[],"id":"b6b2333849594f8082038ceddadd2f5a","status":"failed","summary":"out: all 4 elements were never written","op":"relu","shape":[4],"dtype":"float32","language":"c","labels":{"branch":"main"},"seed":225010258625625,"created_at":"2027-01-02T14:54:45.967363Z","finished_at":"2027-01-02T14:54:46.003130Z","finding":"unwritten_output","device":"cpu: AMD EPYC","bound_used":"Infinity","total_ms":2.588,"timing":null,"passed":false}');
INSERT INTO public.jobs VALUES ('b3dae54b0d8e4947b34479bd2ee94ca1', 15, 16, 1798901686, 'running', 'relu', 'float32', '174a6785507f27015a6fee2405a88820', NULL, 1, '{"case":"174a6785507f27015a6fee2405a88820","suite":null,"group":null,"name":null,"tags":[],"id":"b3dae54b0d8e4947b34479bd2ee94ca1","status":"running","summary":"running","op":"relu","shape":[3],"dtype":"float32","language":"c","labels":{},"seed":216918268400650,"created_at":"2027-01-02T14:54:46.055580Z","finished_at":null,"finding":null,"device":null,"bound_used":null,"total_ms":null,"timing":null,"passed":false}');
INSERT INTO public.jobs VALUES ('991e1a1e23af465ea1b1fec3705f6413', 17, 17, 1798901686, 'queued', 'reference', 'float32', 'c7baa6ff882cca0b0176ec6460d23e95', NULL, 0, '{"case":"c7baa6ff882cca0b0176ec6460d23e95","suite":null,"group":null,"name":null,"tags":[],"id":"991e1a1e23af465ea1b1fec3705f6413","status":"queued","summary":"queued","op":"reference","shape":[3],"dtype":"float32","language":"c","labels":{},"seed":108857884272476,"created_at":"2027-01-02T14:54:46.181598Z","finished_at":null,"finding":null,"device":null,"bound_used":null,"total_ms":null,"timing":null,"passed":false}');
INSERT INTO public.labels VALUES ('commit', 1, 'abc');
INSERT INTO public.labels VALUES ('branch', 10, 'main');
INSERT INTO public.labels VALUES ('branch', 11, 'main');
INSERT INTO public.labels VALUES ('branch', 12, 'main');
INSERT INTO public.offers VALUES (1, '0.2.0', '{"host":{"devices":[{"name":"cpu","kind":"cpu","description":"AMD EPYC"},{"name":"opencl:0","kind":"cpu","description":"pthread-skylake-avx512-AMD EPYC (Portable Computing Language)"}],"languages":[{"name":"c","builds":true,"devices":["cpu"],"sanitize":true,"hints":[]},{"name":"cpp","builds":true,"devices":["cpu"],"sanitize":true,"hints":[]},{"name":"cuda","builds":true,"devices":[],"sanitize":false,"hints":["launching needs an NVIDIA GPU with a driver for CUDA 13"]},{"name":"triton","builds":true,"devices":["cpu"],"sanitize":false,"hints":["interpreted; launching on a GPU needs an NVIDIA GPU with a driver for CUDA 13"]},{"name":"opencl","builds":true,"devices":["opencl:0"],"sanitize":true,"hints":[]},{"name":"tvm","builds":true,"devices":["cpu"],"sanitize":false,"hints":[]},{"name":"python","builds":true,"devices":["cpu"],"sanitize":false,"hints":[]}],"name":"vm","version":"0.2.0","workers":1,"sandbox":"on","max_tensor_bytes":8424510805},"offer":{"devices":{"c":[{"name":"cpu","kind":"cpu","description":"AMD EPYC","api":"","address":"","arch":""}],"cpp":[{"name":"cpu","kind":"cpu","description":"AMD EPYC","api":"","address":"","arch":""}],"cuda":[],"triton":[{"name":"cpu","kind":"cpu","description":"AMD EPYC","api":"","address":"","arch":""}],"opencl":[{"name":"opencl:0","kind":"cpu","description":"pthread-skylake-avx512-AMD EPYC (Portable Computing Language)","api":"opencl","address":"0","arch":"pthread-skylake-avx512-AMD EPYC 3.1+debian OpenCL 3.0 PoCL 3.1+debian  Linux, None+Asserts, RELOC, SPIR, LLVM 15.0.6, SLEEF, DISTRO, POCL_DEBUG"}],"tvm":[{"name":"cpu","kind":"cpu","description":"AMD EPYC","api":"","address":"","arch":""}],"python":[{"name":"cpu","kind":"cpu","description":"AMD EPYC","api":"","address":"","arch":""}]},"sanitizers":{"c":{"cpu":["AddressSanitizer and UndefinedBehaviorSanitizer"]},"cpp":{"cpu":["AddressSanitizer and UndefinedBehaviorSanitizer"]},"cuda":{},"triton":{},"opencl":{"opencl:0":["Oclgrind"]},"tvm":{},"python":{}}}}');
INSERT INTO public.procrastinate_events VALUES (15, 8, 'deferred', '2027-01-02 14:54:46.056221+00');
INSERT INTO public.procrastinate_events VALUES (16, 8, 'started', '2027-01-02 14:54:46.058778+00');
INSERT INTO public.procrastinate_events VALUES (17, 9, 'deferred', '2027-01-02 14:54:46.182517+00');
INSERT INTO public.procrastinate_jobs VALUES (8, 'c@cpu', 'verify', 0, NULL, NULL, '{"id": "b3dae54b0d8e4947b34479bd2ee94ca1", "bytes": 24}', 'doing', NULL, 0, false, 1);
INSERT INTO public.procrastinate_jobs VALUES (9, 'c@cpu', 'verify', 0, NULL, NULL, '{"id": "991e1a1e23af465ea1b1fec3705f6413", "bytes": 12}', 'todo', NULL, 0, false, NULL);
INSERT INTO public.procrastinate_workers OVERRIDING SYSTEM VALUE VALUES (1, '2027-01-02 14:54:43.703198+00');
INSERT INTO public.reproducers VALUES ('646e6443e7664c46b5da01c52c4be218', '\x504b030414000000000000002100447440c747010000470100000c000000726571756573742e6a736f6e7b0a2020226f70223a202272656c75222c0a2020227368617065223a205b0a20202020330a20205d2c0a2020226b65726e656c223a207b0a2020202022736f75726365223a20225c6e23696e636c756465203c6d6174682e683e5c6e23696e636c756465203c737464696e742e683e5c6e23696e636c756465203c737464696f2e683e5c6e23696e636c756465203c7374646c69622e683e5c6e23696e636c756465203c737472696e672e683e5c6e766f6964206b65726e656c28666c6f6174202a782c20666c6f6174202a6f75742c20696e7436345f74206e29207b5c6e5c6e7d5c6e222c0a202020202261726773223a205b0a2020202020202278222c0a202020202020226f7574222c0a20202020202022696e7436343a782e73697a65220a202020205d0a20207d2c0a20202273656564223a2037353238323031333731363639350a7d504b030414000000000000002100e33b2cd59400000094000000080000006b65726e656c2e630a23696e636c756465203c6d6174682e683e0a23696e636c756465203c737464696e742e683e0a23696e636c756465203c737464696f2e683e0a23696e636c756465203c7374646c69622e683e0a23696e636c756465203c737472696e672e683e0a766f6964206b65726e656c28666c6f6174202a782c20666c6f6174202a6f75742c20696e7436345f74206e29207b0a0a7d0a504b030414000000000000002100533572b8e3000000e30000000a000000747269616c2e6a736f6e7b0a202022747269616c223a20227479706963616c222c0a202022736861706573223a207b0a202020202278223a205b0a202020202020330a202020205d2c0a20202020226f7574223a205b0a202020202020330a202020205d0a20207d2c0a202022726567696f6e73223a207b0a202020202278223a205b0a2020202020205b0a2020202020202020302c0a2020202020202020330a2020202020205d0a202020205d2c0a20202020226f7574223a205b0a2020202020205b0a2020202020202020302c0a2020202020202020330a2020202020205d0a202020205d0a20207d0a7d504b030414000000000000002100c4a6a2a34c0000004c00000012000000696e707574732e7361666574656e736f727338000000000000007b2278223a7b226474797065223a22463332222c227368617065223a5b335d2c22646174615f6f666673657473223a5b302c31325d7d7d209a60f23fc134f5bfab80debe504b03041400000000000000210060a84ca460000000600000001400000065787065637465642e7361666574656e736f727340000000000000007b226f7574223a7b226474797065223a22463634222c227368617065223a5b335d2c22646174615f6f666673657473223a5b302c32345d7d7d2020202020202000000040134cfe3f00000000000000000000000000000000504b03041400000000000000210023075d33600000006000000012000000626f756e64732e7361666574656e736f727340000000000000007b226f7574223a7b226474797065223a22463634222c227368617065223a5b335d2c22646174615f6f666673657473223a5b302c32345d7d7d20202020202020000000000000000000000000000000000000000000000000504b0304140000000000000021004267afb454000000540000001200000061637475616c2e7361666574656e736f727340000000000000007b226f7574223a7b226474797065223a22463332222c227368617065223a5b335d2c22646174615f6f666673657473223a5b302c31325d7d7d202020202020201800807f1800807f1800807f504b0102140314000000000000002100447440c747010000470100000c0000000000000000000000800100000000726571756573742e6a736f6e504b0102140314000000000000002100e33b2cd594000000940000000800000000000000000000008001710100006b65726e656c2e63504b0102140314000000000000002100533572b8e3000000e30000000a000000000000000000000080012b020000747269616c2e6a736f6e504b0102140314000000000000002100c4a6a2a34c0000004c000000120000000000000000000000800136030000696e707574732e7361666574656e736f7273504b010214031400000000000000210060a84ca460000000600000001400000000000000000000008001b203000065787065637465642e7361666574656e736f7273504b010214031400000000000000210023075d336000000060000000120000000000000000000000800144040000626f756e64732e7361666574656e736f7273504b01021403140000000000000021004267afb454000000540000001200000000000000000000008001d404000061637475616c2e7361666574656e736f7273504b05060000000007000700aa010000580500000000');
INSERT INTO public.reproducers VALUES ('b6b2333849594f8082038ceddadd2f5a', '\x504b030414000000000000002100c22884f370010000700100000c000000726571756573742e6a736f6e7b0a2020226f70223a202272656c75222c0a2020227368617065223a205b0a20202020340a20205d2c0a2020226b65726e656c223a207b0a2020202022736f75726365223a20225c6e23696e636c756465203c6d6174682e683e5c6e23696e636c756465203c737464696e742e683e5c6e23696e636c756465203c737464696f2e683e5c6e23696e636c756465203c7374646c69622e683e5c6e23696e636c756465203c737472696e672e683e5c6e766f6964206b65726e656c28666c6f6174202a782c20666c6f6174202a6f75742c20696e7436345f74206e29207b5c6e5c6e7d5c6e222c0a202020202261726773223a205b0a2020202020202278222c0a202020202020226f7574222c0a20202020202022696e7436343a782e73697a65220a202020205d0a20207d2c0a20202273656564223a203232353031303235383632353632352c0a2020226c6162656c73223a207b0a20202020226272616e6368223a20226d61696e220a20207d0a7d504b030414000000000000002100e33b2cd59400000094000000080000006b65726e656c2e630a23696e636c756465203c6d6174682e683e0a23696e636c756465203c737464696e742e683e0a23696e636c756465203c737464696f2e683e0a23696e636c756465203c7374646c69622e683e0a23696e636c756465203c737472696e672e683e0a766f6964206b65726e656c28666c6f6174202a782c20666c6f6174202a6f75742c20696e7436345f74206e29207b0a0a7d0a504b030414000000000000002100075a3e03e3000000e30000000a000000747269616c2e6a736f6e7b0a202022747269616c223a20227479706963616c222c0a202022736861706573223a207b0a202020202278223a205b0a202020202020340a202020205d2c0a20202020226f7574223a205b0a202020202020340a202020205d0a20207d2c0a202022726567696f6e73223a207b0a202020202278223a205b0a2020202020205b0a2020202020202020302c0a2020202020202020340a2020202020205d0a202020205d2c0a20202020226f7574223a205b0a2020202020205b0a2020202020202020302c0a2020202020202020340a2020202020205d0a202020205d0a20207d0a7d504b0304140000000000000021005272fa99500000005000000012000000696e707574732e7361666574656e736f727338000000000000007b2278223a7b226474797065223a22463332222c227368617065223a5b345d2c22646174615f6f666673657473223a5b302c31365d7d7d2065e55bbf9f0c9bbe69c902c0e5501f40504b030414000000000000002100b0d5c54568000000680000001400000065787065637465642e7361666574656e736f727340000000000000007b226f7574223a7b226474797065223a22463634222c227368617065223a5b345d2c22646174615f6f666673657473223a5b302c33325d7d7d20202020202020000000000000000000000000000000000000000000000000000000a01cea0340504b03041400000000000000210024e5a9d6680000006800000012000000626f756e64732e7361666574656e736f727340000000000000007b226f7574223a7b226474797065223a22463634222c227368617065223a5b345d2c22646174615f6f666673657473223a5b302c33325d7d7d202020202020200000000000000000000000000000000000000000000000000000000000000000504b0304140000000000000021009464edad58000000580000001200000061637475616c2e7361666574656e736f727340000000000000007b226f7574223a7b226474797065223a22463332222c227368617065223a5b345d2c22646174615f6f666673657473223a5b302c31365d7d7d202020202020201800807f1800807f1800807f1800807f504b0102140314000000000000002100c22884f370010000700100000c0000000000000000000000800100000000726571756573742e6a736f6e504b0102140314000000000000002100e33b2cd5940000009400000008000000000000000000000080019a0100006b65726e656c2e63504b0102140314000000000000002100075a3e03e3000000e30000000a0000000000000000000000800154020000747269616c2e6a736f6e504b01021403140000000000000021005272fa99500000005000000012000000000000000000000080015f030000696e707574732e7361666574656e736f7273504b0102140314000000000000002100b0d5c54568000000680000001400000000000000000000008001df03000065787065637465642e7361666574656e736f7273504b010214031400000000000000210024e5a9d66800000068000000120000000000000000000000800179040000626f756e64732e7361666574656e736f7273504b01021403140000000000000021009464edad580000005800000012000000000000000000000080011105000061637475616c2e7361666574656e736f7273504b05060000000007000700aa010000990500000000');
INSERT INTO public.suites VALUES ('e5a75fdc25fe419ab9ff4497a70bf466', 12, 'old', false, '{"id":"e5a75fdc25fe419ab9ff4497a70bf466","name":"old","labels":{"branch":"main"},"created_at":"2027-01-02T14:54:45.967416Z","counts":{"queued":2},"total":2,"status":"queued","passed":false,"summary":"2 queued"}');
INSERT INTO public.tokens VALUES ('ci', '7056499a35030f52dd8d9be68adf02221b06bc2fa34d53d20461aed4e0e9987a', false, 1798901684, false);
SELECT pg_catalog.setval('public.procrastinate_events_id_seq', 17, true);
SELECT pg_catalog.setval('public.procrastinate_jobs_id_seq', 9, true);
SELECT pg_catalog.setval('public.procrastinate_periodic_defers_id_seq', 1, false);
SELECT pg_catalog.setval('public.procrastinate_workers_id_seq', 1, true);
ALTER TABLE ONLY public.alembic_version
    ADD CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num);
ALTER TABLE ONLY public.builds
    ADD CONSTRAINT builds_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.documents
    ADD CONSTRAINT documents_pkey PRIMARY KEY (job_id);
ALTER TABLE ONLY public.file_parts
    ADD CONSTRAINT file_parts_pkey PRIMARY KEY (file, number);
ALTER TABLE ONLY public.files
    ADD CONSTRAINT files_pkey PRIMARY KEY (key);
ALTER TABLE ONLY public.idempotency_keys
    ADD CONSTRAINT idempotency_keys_pkey PRIMARY KEY (key);
ALTER TABLE ONLY public.job_uploads
    ADD CONSTRAINT job_uploads_pkey PRIMARY KEY (job_id, upload);
ALTER TABLE ONLY public.jobs
    ADD CONSTRAINT jobs_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.jobs
    ADD CONSTRAINT jobs_position_key UNIQUE ("position");
ALTER TABLE ONLY public.labels
    ADD CONSTRAINT labels_pkey PRIMARY KEY (name, "position");
ALTER TABLE ONLY public.offers
    ADD CONSTRAINT offers_pkey PRIMARY KEY (worker);
ALTER TABLE ONLY public.procrastinate_events
    ADD CONSTRAINT procrastinate_events_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.procrastinate_jobs
    ADD CONSTRAINT procrastinate_jobs_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.procrastinate_periodic_defers
    ADD CONSTRAINT procrastinate_periodic_defers_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.procrastinate_periodic_defers
    ADD CONSTRAINT procrastinate_periodic_defers_unique UNIQUE (task_name, periodic_id, defer_timestamp);
ALTER TABLE ONLY public.procrastinate_workers
    ADD CONSTRAINT procrastinate_workers_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.reproducers
    ADD CONSTRAINT reproducers_pkey PRIMARY KEY (job_id);
ALTER TABLE ONLY public.suites
    ADD CONSTRAINT suites_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.suites
    ADD CONSTRAINT suites_position_key UNIQUE ("position");
ALTER TABLE ONLY public.tokens
    ADD CONSTRAINT tokens_pkey PRIMARY KEY (name);
CREATE INDEX idx_procrastinate_jobs_worker_not_null ON public.procrastinate_jobs USING btree (worker_id) WHERE ((worker_id IS NOT NULL) AND (status = 'doing'::public.procrastinate_job_status));
CREATE INDEX idx_procrastinate_workers_last_heartbeat ON public.procrastinate_workers USING btree (last_heartbeat);
CREATE INDEX jobs_by_case ON public.jobs USING btree (case_key, "position", status);
CREATE INDEX jobs_by_revision ON public.jobs USING btree (revision, "position");
CREATE INDEX jobs_by_status ON public.jobs USING btree (status, "position", op, dtype, revision);
CREATE INDEX jobs_by_suite ON public.jobs USING btree (suite_id, status, "position");
CREATE INDEX jobs_in_order ON public.jobs USING btree ("position", status, op, dtype, revision);
CREATE INDEX labels_by_value ON public.labels USING btree (name, value, "position");
CREATE INDEX procrastinate_events_job_id_fkey_v1 ON public.procrastinate_events USING btree (job_id);
CREATE INDEX procrastinate_jobs_id_lock_idx_v1 ON public.procrastinate_jobs USING btree (id, lock) WHERE (status = ANY (ARRAY['todo'::public.procrastinate_job_status, 'doing'::public.procrastinate_job_status]));
CREATE UNIQUE INDEX procrastinate_jobs_lock_idx_v1 ON public.procrastinate_jobs USING btree (lock) WHERE (status = 'doing'::public.procrastinate_job_status);
CREATE INDEX procrastinate_jobs_priority_idx_v1 ON public.procrastinate_jobs USING btree (priority DESC, id) WHERE (status = 'todo'::public.procrastinate_job_status);
CREATE INDEX procrastinate_jobs_queue_name_idx_v1 ON public.procrastinate_jobs USING btree (queue_name);
CREATE UNIQUE INDEX procrastinate_jobs_queueing_lock_idx_v1 ON public.procrastinate_jobs USING btree (queueing_lock) WHERE (status = 'todo'::public.procrastinate_job_status);
CREATE INDEX procrastinate_periodic_defers_job_id_fkey_v1 ON public.procrastinate_periodic_defers USING btree (job_id);
CREATE INDEX suites_by_name ON public.suites USING btree (name, "position");
CREATE TRIGGER procrastinate_jobs_notify_queue_job_aborted_v1 AFTER UPDATE OF abort_requested ON public.procrastinate_jobs FOR EACH ROW WHEN (((old.abort_requested = false) AND (new.abort_requested = true) AND (new.status = 'doing'::public.procrastinate_job_status))) EXECUTE FUNCTION public.procrastinate_notify_queue_abort_job_v1();
CREATE TRIGGER procrastinate_jobs_notify_queue_job_inserted_v1 AFTER INSERT ON public.procrastinate_jobs FOR EACH ROW WHEN ((new.status = 'todo'::public.procrastinate_job_status)) EXECUTE FUNCTION public.procrastinate_notify_queue_job_inserted_v1();
CREATE TRIGGER procrastinate_trigger_abort_requested_events_v1 AFTER UPDATE OF abort_requested ON public.procrastinate_jobs FOR EACH ROW WHEN ((new.abort_requested = true)) EXECUTE FUNCTION public.procrastinate_trigger_abort_requested_events_procedure_v1();
CREATE TRIGGER procrastinate_trigger_delete_jobs_v1 BEFORE DELETE ON public.procrastinate_jobs FOR EACH ROW EXECUTE FUNCTION public.procrastinate_unlink_periodic_defers_v1();
CREATE TRIGGER procrastinate_trigger_scheduled_events_v1 AFTER INSERT OR UPDATE ON public.procrastinate_jobs FOR EACH ROW WHEN (((new.scheduled_at IS NOT NULL) AND (new.status = 'todo'::public.procrastinate_job_status))) EXECUTE FUNCTION public.procrastinate_trigger_function_scheduled_events_v1();
CREATE TRIGGER procrastinate_trigger_status_events_insert_v1 AFTER INSERT ON public.procrastinate_jobs FOR EACH ROW WHEN ((new.status = 'todo'::public.procrastinate_job_status)) EXECUTE FUNCTION public.procrastinate_trigger_function_status_events_insert_v1();
CREATE TRIGGER procrastinate_trigger_status_events_update_v1 AFTER UPDATE OF status ON public.procrastinate_jobs FOR EACH ROW EXECUTE FUNCTION public.procrastinate_trigger_function_status_events_update_v1();
ALTER TABLE ONLY public.documents
    ADD CONSTRAINT documents_job_id_fkey FOREIGN KEY (job_id) REFERENCES public.jobs(id) ON DELETE CASCADE;
ALTER TABLE ONLY public.file_parts
    ADD CONSTRAINT file_parts_file_fkey FOREIGN KEY (file) REFERENCES public.files(key) ON DELETE CASCADE;
ALTER TABLE ONLY public.job_uploads
    ADD CONSTRAINT job_uploads_job_id_fkey FOREIGN KEY (job_id) REFERENCES public.jobs(id) ON DELETE CASCADE;
ALTER TABLE ONLY public.jobs
    ADD CONSTRAINT jobs_suite_id_fkey FOREIGN KEY (suite_id) REFERENCES public.suites(id) ON DELETE CASCADE;
ALTER TABLE ONLY public.procrastinate_events
    ADD CONSTRAINT procrastinate_events_job_id_fkey FOREIGN KEY (job_id) REFERENCES public.procrastinate_jobs(id) ON DELETE CASCADE;
ALTER TABLE ONLY public.procrastinate_jobs
    ADD CONSTRAINT procrastinate_jobs_worker_id_fkey FOREIGN KEY (worker_id) REFERENCES public.procrastinate_workers(id) ON DELETE SET NULL;
ALTER TABLE ONLY public.procrastinate_periodic_defers
    ADD CONSTRAINT procrastinate_periodic_defers_job_id_fkey FOREIGN KEY (job_id) REFERENCES public.procrastinate_jobs(id);
ALTER TABLE ONLY public.reproducers
    ADD CONSTRAINT reproducers_job_id_fkey FOREIGN KEY (job_id) REFERENCES public.jobs(id) ON DELETE CASCADE;
