<?php
// The front controller. It speaks as the sample Node app does, so the same load fits both.
declare(strict_types=1);

function query(string $name): string
{
    return (string) ($_GET[$name] ?? '');
}

if (query('id') !== '') {
    $line = sprintf("%s %s %d\n", query('id'), getenv('SCALWS_SLOT'), getmypid());
    file_put_contents(__DIR__ . '/../deliveries.log', $line, FILE_APPEND);
}
usleep(1000 * (int) query('delay'));
while (query('until') !== '' && !file_exists(__DIR__ . '/../' . basename(query('until')))) {
    usleep(10000);
}
if (query('fail') !== '') {
    throw new RuntimeException(query('fail'));
}
if (query('session') !== '') {
    session_start();
    $_SESSION['visits'] = ($_SESSION['visits'] ?? 0) + 1;
}

$body = file_get_contents('php://input');
header('Content-Type: application/json');
echo json_encode([
    'id' => query('id'),
    'bytes' => strlen($body),
    'sha256' => hash('sha256', $body),
    'files' => (object) array_map(fn (array $file): string => hash_file('sha256', $file['tmp_name']), $_FILES),
    'server' => array_filter($_SERVER, 'is_string'),
    'ini' => ini_get_all(null, false),
    'master' => posix_getppid(),
    'visits' => $_SESSION['visits'] ?? 0,
]);
