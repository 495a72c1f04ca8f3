<?php

declare(strict_types=1);

namespace FissionConsole;

use Psr\Http\Message\ResponseInterface;
use Psr\Http\Message\ServerRequestInterface;

/** The Fission adapter: serves the console's frames, and plain requests such as the timer's. */
final class Adapter
{
    private const FRAME_TYPE = 'application/vnd.fission-console.frame';
    private const REPORT_TIMEOUT_SECONDS = 2;
    private const MAX_REQUEST_BYTES = 64 << 20; // As much as Fission's router passes on.

    /** @var array<string, mixed> */
    private array $config;
    private Process $worker;
    private bool $cold = true;

    public function __construct()
    {
        $secrets = getenv('CONSOLE_SECRETS_DIR') ?: '/secrets';
        $file = glob("$secrets/*/*/config.json")[0]
            ?? throw new \RuntimeException("the function's configuration is not under $secrets");
        $this->config = json_decode(file_get_contents($file), true, flags: JSON_THROW_ON_ERROR);
        $this->worker = new Process($this->config);
        ini_set('memory_limit', '-1');
        self::liftBodyLimit($GLOBALS['server'] ?? null, new \SplObjectStorage());
    }

    public function serve(ServerRequestInterface $request, ResponseInterface $response): void
    {
        $isFrame = $request->getHeaderLine('content-type') === self::FRAME_TYPE;
        $answer = $isFrame ? $this->serveFrame($request) : $this->servePlain($request);
        $response->getBody()->write($answer->body);
        $changed = $response->withStatus($answer->head['status']);
        foreach ($answer->head['headers'] as [$name, $value]) {
            $changed = $changed->withAddedHeader($name, $value);
        }
        // The server sends the object it gave us, which PSR-7 offers no way to change.
        foreach (self::properties($response) as $property) {
            $property->setValue($response, $property->getValue($changed));
        }
    }

    private function serveFrame(ServerRequestInterface $request): Frame
    {
        // No frame means that the body was dropped before the limit was lifted; the retry will pass.
        $call = Frame::unpack((string) $request->getBody());
        $isCurrent = $call && ($call->head['revision'] ?? null) === $this->config['revision'];
        $answer = $isCurrent ? $this->run($call) : new Frame(['stale' => true]);
        $answer->head['pod'] = gethostname();
        return new Frame(['status' => 200, 'headers' => [['Content-Type', self::FRAME_TYPE]]], $answer->pack());
    }

    private function run(Frame $call): Frame
    {
        $answer = $this->worker->call($call);
        [$answer->head['cold'], $this->cold] = [$this->cold, false];
        return $answer;
    }

    private function servePlain(ServerRequestInterface $request): Frame
    {
        $call = ['method' => $request->getMethod(), 'path' => '/', 'query' => $request->getUri()->getQuery()];
        $call += ['headers' => [], 'params' => []];
        foreach (array_keys($request->getHeaders()) as $name) {
            $call['headers'][] = [strtolower("$name"), $request->getHeaderLine("$name")];
        }
        $started = microtime(true);
        $answer = $this->run(new Frame($call, (string) $request->getBody()));
        $answer->head += ['status' => 500, 'headers' => [], 'error' => null];
        if ($answer->head['error']) {
            error_log(implode("\n", $answer->head['error']));
            $answer->body = 'Internal Server Error';
        }

        if ($request->hasHeader('x-fission-timer-name')) {
            $this->report([
                'id' => vsprintf('%s%s-%s-4%.3s-8%.3s-%s%s%s', str_split(bin2hex(random_bytes(16)), 4)),
                'trigger' => $request->getHeaderLine('x-fission-timer-name'),
                'started_at_ms' => (int) ($started * 1000),
                'duration_ms' => (int) ((microtime(true) - $started) * 1000),
                'revision' => $this->config['revision'],
            ] + array_diff_key($answer->head, ['headers' => true]));
            $answer->head['status'] = $answer->head['status'] === 404 ? 200 : $answer->head['status'];
        }
        return $answer;
    }

    /** @param array<string, mixed> $call */
    private function report(array $call): void
    {
        $target = $this->config['report'] ?? null;
        if (!$target) {
            return;
        }
        $post = stream_context_create(['http' => [
            'method' => 'POST',
            'header' => ['Content-Type: application/json', "X-Console-Report-Key: {$target['key']}"],
            'content' => Json::encode($call),
            'timeout' => self::REPORT_TIMEOUT_SECONDS,
        ]]);
        if (@file_get_contents($target['url'], context: $post) === false) {
            error_log('could not report a scheduled call: ' . error_get_last()['message']);
        }
    }

    /** ReactPHP silently drops a body over 64 KB, and Fission's server has no setting for that. */
    private static function liftBodyLimit(mixed $value, \SplObjectStorage $seen): void
    {
        if (is_object($value) && !isset($seen[$value])) {
            $seen[$value] = true;
            if ($value instanceof \React\Http\Middleware\RequestBodyBufferMiddleware) {
                (new \ReflectionProperty($value, 'sizeLimit'))->setValue($value, self::MAX_REQUEST_BYTES);
            }
            $value = get_mangled_object_vars($value);
        }
        foreach (is_array($value) ? $value : [] as $part) {
            self::liftBodyLimit($part, $seen);
        }
    }

    /** @return iterable<\ReflectionProperty> */
    private static function properties(object $object): iterable
    {
        foreach ([$object::class, ...class_parents($object)] as $class) {
            $properties = (new \ReflectionClass($class))->getProperties();
            yield from array_filter($properties, fn (\ReflectionProperty $property): bool => !$property->isStatic());
        }
    }
}
