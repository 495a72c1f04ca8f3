<?php

declare(strict_types=1);

namespace FissionConsole;

/** For the adapter: loads a user's function or script, and answers calls with it. */
final class Handler
{
    private const FATAL_ERRORS = E_ERROR | E_PARSE | E_CORE_ERROR | E_COMPILE_ERROR | E_USER_ERROR;

    private Answers $answers;
    private ?Frame $loadFailure = null;
    private string $file = '';
    private string $symbol;
    private string $printed = '';
    private ?Response $response = null;
    private ?int $limit = null;

    /** @param array<string, mixed> $config */
    public function __construct(private array $config, private string $root)
    {
        $this->answers = new Answers($root);
        $this->symbol = $config['symbol'];
    }

    public function call(Frame $call): Frame
    {
        try {
            $this->loadFailure ??= $this->file === '' ? $this->load() : null;
        } catch (\Throwable $error) {
            $this->loadFailure = $this->answers->fromError($error);
        }
        fwrite(STDERR, $this->takeOutput());
        if ($this->loadFailure) {
            return $this->loadFailure;
        }

        $this->limit = $call->head['max_response_bytes'] ?? null;
        $this->response = new Response();
        $context = ['request' => new Request($call), 'response' => $this->response, 'logger' => new Logger()];
        $declared = $this->symbol === '' ? self::countDeclarations() : null;
        $this->captureOutput();
        try {
            $answer = $this->answer($this->symbol === '' ? $this->runScript($context) : ($this->symbol)($context));
        } catch (\Throwable $error) {
            fwrite(STDERR, $this->takeOutput());
            $answer = $this->answers->fromError($error);
        }
        // A script that has declared something cannot run twice in one process.
        if ($declared !== null && $declared !== self::countDeclarations()) {
            $answer->head['fatal'] = true;
            if ($answer->body === '' && isset($answer->head['status'])) {
                error_log("{$this->config['file']} ran as a script and printed nothing. To call one of its "
                    . 'functions, name it `handler`, or set the entrypoint to that name.');
            }
        }
        return $answer;
    }

    /** The answer to a call that is ending the process, by `exit` or by a fatal error. */
    public function lastAnswer(): Frame
    {
        $error = error_get_last();
        if ($error && $error['type'] & self::FATAL_ERRORS) {
            $answer = Answers::fromFailure(Failure::ofFatalError($error, $this->root));
        } elseif ($this->symbol === '' && $this->response) {
            $answer = $this->answer(null);
        } else {
            fwrite(STDERR, $this->takeOutput());
            $answer = $this->answers->failure('the function exited before it returned');
        }
        $answer->head['fatal'] = true;
        return $answer;
    }

    /** Returns the failure, if there is one. */
    private function load(): ?Frame
    {
        foreach ($this->config['env'] ?? [] as $name => $value) {
            putenv("$name=$value");
            $_ENV[$name] = $_SERVER[$name] = $value;
        }
        chdir($this->root);
        $entry = $this->config['file'];
        if (!is_file($entry)) {
            return $this->answers->failure("the entrypoint's file $entry is missing");
        }
        $this->file = Bom::includePath("$this->root/$entry");
        $this->captureOutput();
        if (is_file('vendor/autoload.php')) {
            includeFile("$this->root/vendor/autoload.php");
        }
        if ($this->symbol === '' && Script::hasStatements(Bom::strip(file_get_contents($entry)))) {
            return null;
        }
        includeFile($this->file);
        if (is_callable($this->symbol)) {
            return null;
        }
        return $this->answers->failure(Script::lacksHandler($this->root, $entry, $this->symbol));
    }

    /** @param array{request: Request, response: Response, logger: Logger} $context */
    private function runScript(array $context): mixed
    {
        $request = $context['request'];
        $_GET = $request->getQueryParams();
        $_POST = $request->getParsedBody() ?? [];
        $_COOKIE = $request->getCookieParams();
        $_REQUEST = $_POST + $_GET;
        $_SERVER = $request->getServerParams() + getenv();
        $result = includeFile($this->file, $context);
        return $result === 1 ? null : $result; // 1 is what a file without `return` gives.
    }

    private function answer(mixed $result): Frame
    {
        $response = $this->response->withStatus(http_response_code() ?: 200);
        return $this->answers->fromResult($result, $response, $this->takeOutput(), $this->limit);
    }

    private function captureOutput(): void
    {
        http_response_code(200);
        ob_start(function (string $chunk): string {
            // An included file's byte order mark is printed by itself, from its first line.
            $isMark = $chunk === Bom::MARK && (debug_backtrace(limit: 1)[0]['line'] ?? 0) === 1;
            if (!$isMark && strlen($this->printed) <= ($this->limit ?? PHP_INT_MAX)) {
                $this->printed .= $chunk;
            }
            return '';
        }, 1);
    }

    private function takeOutput(): string
    {
        for ($level = ob_get_level(); $level > 0; $level--) {
            ob_end_flush();
        }
        [$printed, $this->printed] = [$this->printed, ''];
        return $printed;
    }

    private static function countDeclarations(): int
    {
        return count(get_defined_functions()['user']) + count(get_declared_classes())
            + count(get_declared_interfaces()) + count(get_declared_traits()) + count(get_defined_constants());
    }
}

/**
 * Outside the class, so that the file sees `$variables` and not `$this`.
 *
 * @param array<string, mixed> $variables
 */
function includeFile(string $includedFile, array $variables = []): mixed
{
    extract($variables);
    return require $includedFile;
}
